"""The physical and combined social graphs, as networkx graphs and as files."""

import re
from pathlib import Path

import networkx as nx
import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, replacing
from mdf.graphs.sources import PAIR, Moment, Source, View
from mdf.graphs.terms import TERMS, TOP_APPS, Terms, combined_weight
from mdf.study.commands import reads_study
from mdf.study.output import check_destination, write_frame

KINDS = {"physical": TERMS[:1], "combined": TERMS}
ALPHA = 0.5  # the paper does not give its own
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@reads_study()
def graph(
    study: Source,
    kind: str | None = None,
    *,
    alpha: float | None = None,
    start: Moment = None,
    end: Moment = None,
    min_rssi: float | None = None,
    top_apps: int = TOP_APPS,
    timezone: str | None = None,
    out: PathLike | None = None,
) -> nx.Graph:
    """The weighted social graph from `start` until before `end`, also written to `out` if that is given.

    `kind` is `physical` (equations 1 and 2 of the MyDigitalFootprint paper) or `combined` (equation 3, where
    `alpha` is the physical share, 0.5 by default). With no `kind`, it is physical unless `alpha` is given or
    the study has no contacts or edges. `study` may be a frame of sightings (participant, time, other, rssi)
    or of edges (participant, other, weight). `out` ends in .graphml, .csv or .parquet.

    Everyone is a node, with their `group` if known, and each pair of positive `weight` is an edge. Edges
    of a combined graph also carry their known terms. `graph.graph` lists `layers` and those `missing`.
    """
    path = None if out is None else check_destination(out, (".graphml", ".csv", ".parquet"))
    view = View(study, start, end, timezone)
    kind = _settled_kind(view, kind, alpha)
    share = 1.0 if kind == "physical" else ALPHA if alpha is None else float(alpha)
    terms = Terms(view, min_rssi, top_apps).of(None, KINDS[kind])
    layers = [term for term in TERMS if term in terms]
    if not (layers or view.start or view.end):
        raise MdfError(
            f"{view.name} has nothing that links two participants. Give --roster their phones' addresses "
            "or numbers, or import contacts, edges, friendships or reactions."
        )
    if len(layers) > 1 and "physical" in layers:  # ready-made weights may be on any scale
        terms = terms.with_columns(pl.col("physical") / pl.col("physical").max().clip(1))
    edges = terms.with_columns(combined_weight(terms, share)).filter(pl.col("weight") > 0)
    edges = edges.select(*PAIR, "weight", *(layers if kind == "combined" else ()))

    missing = [term for term in KINDS[kind] if term not in layers]
    result = nx.Graph(kind=kind, alpha=share, layers=" ".join(layers), missing=" ".join(missing))
    result.graph |= {name: at.isoformat() for name, at in (("start", view.start), ("end", view.end)) if at}
    result.add_nodes_from((code, {"group": group} if group else {}) for code, group in view.people().rows())
    names = edges.columns[2:]
    result.add_edges_from(
        (first, second, {name: value for name, value in zip(names, values, strict=True) if value is not None})
        for first, second, *values in edges.iter_rows()
    )
    if path and path.suffix.lower() == ".graphml":
        _write_graphml(result, path)
    elif path:
        write_frame(edges.select(*PAIR, "weight"), path)
    return result


def _settled_kind(view: View, kind: str | None, alpha: float | None) -> str:
    if alpha is not None and not 0 <= alpha <= 1:
        raise MdfError(f"alpha is the physical share of a weight, from 0 to 1, and cannot be {alpha:g}.")
    is_physical = view.holds("contacts") or view.holds("edges")
    if kind is None:
        return "physical" if is_physical and alpha is None else "combined"
    if (kind := kind.strip().lower()) not in KINDS:
        raise unknown("kind of graph", kind, KINDS)
    if kind == "physical" and alpha not in (None, 1):
        raise MdfError(
            "alpha weighs the two sides of the combined graph. Drop it, or ask for --kind combined."
        )
    if kind == "physical" and not is_physical:
        raise MdfError(
            f"{view.name} has no contacts between participants, so no physical graph. Ask for --kind "
            "combined, give --roster their phones' addresses, or import contacts or edges."
        )
    return kind


def _write_graphml(result: nx.Graph, path: Path) -> None:
    for code, group in result.nodes(data="group", default=""):
        if _NOT_XML.search(code + group):
            raise MdfError(
                f"The code or group of {code!r} has a control character, which {path.name} could not hold. "
                "Write .csv or .parquet."
            )
    with replacing(path) as scratch:
        nx.write_graphml(result, scratch, named_key_ids=True)
