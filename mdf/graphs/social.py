"""The physical and combined social graphs, as networkx graphs and as files."""

import re
from pathlib import Path

import networkx as nx
import polars as pl

from mdf._utils.arguments import checks_types, spelt
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, replacing
from mdf.graphs.terms import TERMS, TOP_APPS, Terms, combined_weight
from mdf.graphs.window import PAIR, Moment, StudyOrFrame, WindowedInput
from mdf.inputs import Columns
from mdf.study.commands import reads_study
from mdf.study.output import check_destination, write_frame

KINDS = {"physical": TERMS[:1], "combined": TERMS}
ALPHA = 0.5  # the paper does not give its own
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@checks_types
@reads_study("data")
def graph(
    data: StudyOrFrame,
    kind: str | None = None,
    *,
    columns: Columns = None,
    alpha: float | None = None,
    start: Moment = None,
    end: Moment = None,
    min_rssi: float | None = None,
    top_apps: int = TOP_APPS,
    timezone: str | None = None,
    out: PathLike | None = None,
) -> nx.Graph:
    """The weighted social graph of a study or a frame, after the MyDigitalFootprint paper.

    Args:
        data: A study, or a frame of sightings (`participant`, `time`, `other`, and optionally `rssi`) or of
            ready-made edges (`participant`, `other`, and optionally `weight`).
        kind: `physical` (the paper's equations 1 and 2) or `combined` (equation 3). By default it is
            physical, unless `alpha` is given or there are no contacts or edges.
        columns: The frame's names for those columns, as in `{"participant": "a", "other": "b"}`.
        alpha: The physical share of a combined weight, from 0 to 1. By default it is 0.5.
        start: The first moment that counts, as a date, a datetime or ISO 8601 text.
        end: The first moment that no longer counts.
        min_rssi: Count only sightings that are at least this strong, in dBm.
        top_apps: How many apps count as a person's most used.
        timezone: The zone of times that have none. By default it is the study's or the frame's own.
        out: A file to write as well, ending in .graphml, .csv or .parquet.

    Returns:
        A networkx graph. Everyone is a node, with their `group` if it is known, and each pair of positive
        `weight` is an edge. Edges of a combined graph also carry their known terms. The attribute `graph`
        lists the `layers` that were used and those that are `missing`.

    Example:
        >>> import polars as pl
        >>> edges = pl.DataFrame({"a": [1, 2], "b": [2, 3], "weight": [0.5, 0.25]})
        >>> list(mdf.graph(edges, columns={"participant": "a", "other": "b"}).edges(data="weight"))
        [(1, 2, 0.5), (2, 3, 0.25)]
    """
    path = None if out is None else check_destination(out, (".graphml", ".csv", ".parquet"))
    window = WindowedInput(data, start, end, timezone, columns)
    kind = _settled_kind(window, kind, alpha)
    share = 1.0 if kind == "physical" else ALPHA if alpha is None else float(alpha)
    terms = Terms(window, min_rssi, top_apps).of(None, KINDS[kind])
    layers = [term for term in TERMS if term in terms]
    if not (layers or window.start or window.end):
        raise MdfError(
            f"{window.name} has nothing that links two participants. Give {_roster()} their phones' "
            "addresses or numbers, or import contacts, edges, friendships or reactions."
        )
    if len(layers) > 1 and "physical" in layers:  # ready-made weights may be on any scale
        terms = terms.with_columns(pl.col("physical") / pl.col("physical").max().clip(1))
    edges = terms.with_columns(combined_weight(terms, share)).filter(pl.col("weight") > 0)
    edges = window.restore_pairs(edges.select(*PAIR, "weight", *(layers if kind == "combined" else ())))
    people = window.source.restore_ids(window.people(), sort=True)

    missing = [term for term in KINDS[kind] if term not in layers]
    result = nx.Graph(kind=kind, alpha=share, layers=" ".join(layers), missing=" ".join(missing))
    result.graph |= {
        name: at.isoformat() for name, at in (("start", window.start), ("end", window.end)) if at
    }
    result.add_nodes_from((code, {"group": group} if group else {}) for code, group in people.rows())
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


def _settled_kind(window: WindowedInput, kind: str | None, alpha: float | None) -> str:
    """The kind of graph that was asked for, or else the one that `alpha` and the data imply."""
    if alpha is not None and not 0 <= alpha <= 1:
        raise MdfError(f"alpha is the physical share of a weight, from 0 to 1, and cannot be {alpha:g}.")
    is_physical = window.has_rows("contacts") or window.has_rows("edges")
    if kind is None:
        return "physical" if is_physical and alpha is None else "combined"
    if (kind := kind.strip().lower()) not in KINDS:
        raise unknown("kind of graph", kind, KINDS)
    combined = spelt("--kind combined", 'kind="combined"')
    if kind == "physical" and alpha not in (None, 1):
        raise MdfError(f"alpha weighs the two sides of the combined graph. Drop it, or ask for {combined}.")
    if kind == "physical" and not is_physical:
        raise MdfError(
            f"{window.name} has no contacts between participants, so no physical graph. Ask for {combined}, "
            f"give {_roster()} their phones' addresses, or import contacts or edges."
        )
    return kind


def _roster() -> str:
    return spelt("--roster", "the roster")


def _write_graphml(result: nx.Graph, path: Path) -> None:
    for code, group in result.nodes(data="group", default=""):
        if _NOT_XML.search(f"{code}{group}"):
            raise MdfError(
                f"The code or group of {code!r} has a control character, which {path.name} could not hold. "
                "Write .csv or .parquet."
            )
    with replacing(path) as scratch:
        nx.write_graphml(result, scratch, named_key_ids=True)
