"""The plot of who met whom."""

import heapq
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from mdf._utils.arguments import checks_types, spelt
from mdf._utils.drawing import COLOURS, FAINT, INK, WIDTH, legend, literal, palette, styled
from mdf.report.facts import NothingToShow, StudyOrFacts, facts_of, how_to_import

MOST_CLUSTERED, MOST_DRAWN = 20_000, 1500  # edges, of which the strongest are taken
MOST_NAMED, MOST_ON_RING = 60, 24


@checks_types
@styled
def plot_contact_graph(study: StudyOrFacts) -> Figure:
    """Plot who met whom. Darker lines are stronger ties.

    Each cluster is a Louvain community, placed with no regard to geography. Colours are the participants'
    groups or, where there are none, the communities.

    It follows Campana and Delmastro (2021), figure 10.

    Args:
        study: The study, its folder, or its `Facts`.

    Returns:
        A matplotlib figure.

    Example:
        >>> figure = mdf.report.plots.plot_contact_graph("study")
        >>> sorted(text.get_text() for text in figure.axes[0].texts)
        ['p01', 'p02', 'p03', 'p04', 'p05']
    """
    import networkx as nx

    from mdf.graphs.social import graph

    opened = facts_of(study).study
    if opened.table("contacts").filter(pl.col("other") != pl.col("participant")).head(1).collect().is_empty():
        raise NothingToShow(
            "No participant was seen near another. That takes Bluetooth or Wi-Fi Direct scans and the "
            f"phones' addresses (`{spelt('mdf ingest --roster', 'mdf.ingest(roster=...)')}`), "
            f"or {how_to_import('contacts')}."
        )
    met = graph(opened, "physical")
    edges = heapq.nlargest(MOST_CLUSTERED, met.edges(data="weight", default=1), key=lambda edge: edge[2])
    strongest = nx.Graph()
    strongest.add_nodes_from(sorted(met))
    strongest.add_weighted_edges_from(edges)
    found = sorted(map(sorted, nx.community.louvain_communities(strongest, seed=0)), key=len, reverse=True)
    communities = [members for members in found if len(members) > 1]
    alone = [members[0] for members in found if len(members) == 1]

    groups = nx.get_node_attributes(met, "group")
    if not groups:
        groups = {person: f"community {n}" for n, members in enumerate(communities, 1) for person in members}
    common = Counter(groups[person] for person in sorted(met) if person in groups).most_common(len(COLOURS))
    colours = palette(sorted(name for name, _ in common))
    clusters = [
        sorted(members, key=lambda person: groups.get(person, "")) for members in (*communities, alone)
    ]
    positions = _layout([members for members in clusters if members])

    is_small = len(positions) <= MOST_NAMED
    figure = Figure(figsize=(WIDTH, 3 if len(positions) <= 6 else 5.2))
    axes = figure.subplots()
    axes.add_collection(_lines(edges[:MOST_DRAWN][::-1], positions))
    fills = [colours.get(groups.get(person, ""), FAINT) for person in positions]
    xs, ys = zip(*positions.values(), strict=True)
    size = 130 if is_small else max(8000 / len(positions), 16)
    axes.scatter(xs, ys, s=size, c=fills, edgecolors="white", linewidths=0.5, zorder=2)
    for person in positions if is_small else ():
        axes.annotate(literal(person), positions[person], (7, 5), textcoords="offset points", fontsize=8)
    axes.set_axis_off()
    axes.margins(0.07)
    if shown := colours | ({"other": FAINT} if FAINT in fills else {}):
        legend(figure, shown, 5)
    return figure


def _layout(clusters: list[list[str]]) -> dict[str, Any]:
    """Clusters side by side on a circle, each as a ring of its members or, if large, a filled disc."""
    # Points are complex numbers here, so that multiplying turns them about the centre.
    radii = np.sqrt([len(members) for members in clusters])
    turns = 2 * np.pi * (np.cumsum(radii) - radii / 2) / radii.sum()
    distance = max(0.45 * radii.sum(), 1.9 * radii.max()) if len(clusters) > 1 else 0
    positions: dict[str, Any] = {}
    for members, radius, turn in zip(clusters, radii, turns - turns[0] + np.pi, strict=True):
        order = np.arange(len(members))
        if len(members) <= MOST_ON_RING:
            offsets = np.exp(2j * np.pi * order / len(members))
        else:
            # A sunflower's spiral, which fills a disc evenly.
            offsets = np.sqrt((order + 0.5) / len(members)) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * order)
        points = distance * np.exp(1j * turn) + radius * offsets
        positions |= dict(zip(members, zip(points.real, points.imag, strict=True), strict=True))
    return positions


def _lines(edges: list[tuple[str, str, float]], positions: dict[str, Any]) -> LineCollection:
    weights = np.array([weight for _, _, weight in edges], dtype=float)
    strength = np.sqrt(weights / max(weights.max(initial=0), 1e-12))
    faintness = 1 if len(edges) < 300 else 0.25
    shades = to_rgba_array([INK] * len(edges), faintness * (0.06 + 0.55 * strength))
    return LineCollection(
        [(positions[a], positions[b]) for a, b, _ in edges], colors=shades, linewidths=0.4 + 1.6 * strength
    )
