"""The five terms of the paper's equation 3, as far as a protocol lets them be seen."""

import numpy as np
import polars as pl

from mdf.tasks.links.known import Known
from mdf.tasks.links.pairs import ends


def visible_terms(known: Known, pairs: np.ndarray, with_affinity: bool = True) -> pl.DataFrame:
    """A column for each term that has data."""
    physical = pl.Series("physical", _frequency(known, pairs))
    affinity = known.layers.affinity(pairs, known.coming) if with_affinity else ()
    return pl.DataFrame([physical, *affinity])


def _frequency(known: Known, pairs: np.ndarray) -> np.ndarray:
    """Equation 2. With edges hidden, its totals come from the visible graph, and so omit outside devices."""
    layers, source = known.layers, known.leaked or known
    if layers.relation == "contacts" and (known.leaked or known.coming is not None):
        terms = layers.terms(pairs, known.coming, ["physical"])
        # Far to the east, a day can begin before anyone's first contact.
        return terms["physical"].fill_null(0).to_numpy() if terms.width else np.zeros(len(pairs))
    if not known.is_dated:  # ready-made weights may be on any scale
        return source.total(pairs) / max(source.graph.max(), 1)
    lower, higher = ends(pairs)
    logged = source.graph.sum(axis=1) / 2  # an event is logged by both sides
    return source.total(pairs) / np.maximum(logged[lower] + logged[higher], 1)
