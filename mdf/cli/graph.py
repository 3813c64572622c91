"""`mdf graph`."""

from typing import Annotated

from typer import Option

import mdf
from mdf._utils.names import counted
from mdf.cli.options import Json, Out, StudyArgument, print_json


def graph(
    study: StudyArgument,
    out: Out,
    kind: Annotated[
        str | None,
        Option(metavar="physical|combined", help="Default: physical, if there are contacts and no --alpha."),
    ] = None,
    alpha: Annotated[
        float | None, Option(metavar="A", help="Physical share of a combined weight, 0 to 1. Default: 0.5.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="TIME", help="First moment, such as 2024-03-01 or 2024-03-01T08:00.")
    ] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="First moment that is left out.")] = None,
    min_rssi: Annotated[
        float | None, Option(metavar="DBM", help="Count only sightings this strong, such as -80.")
    ] = None,
    top_apps: Annotated[int, Option(metavar="N", help="How many apps are a person's most used.")] = 10,
    as_json: Json = False,
) -> None:
    """Write the social graph as .graphml, or as an edge list in .csv or .parquet."""
    result = mdf.graph(
        study, kind, alpha=alpha, start=start, end=end, min_rssi=min_rssi, top_apps=top_apps, out=out
    )
    facts, nodes, edges = result.graph, len(result), result.number_of_edges()
    layers, missing = facts["layers"].split(), facts["missing"].split()
    if as_json:
        print_json(facts | {"layers": layers, "missing": missing, "nodes": nodes, "edges": edges})
        return
    print(f"Wrote the {facts['kind']} graph to {out}: {nodes:,} people, {counted(edges, 'link')}.")
    if facts["kind"] == "combined" and layers:
        print(f"Layers used: {', '.join(layers)}.")
    if missing:
        print(f"Left out, for lack of data{' in this window' * bool(start or end)}: {', '.join(missing)}.")
