"""What turns an online gradient step on a head into a natural-gradient step.

A hidden layer's units are strongly correlated. Plain steps then jitter along a few directions, and learn
nothing along the rest.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from mdf.deepapp.buffer import Transitions
from mdf.deepapp.policy import Trunk

DAMPING = 0.03  # of the mean eigenvalue, added to each
LEAST_DAMPING = 1e-3  # for a routine so sure that it leaves no curvature


def preconditioners(weights: Mapping[str, np.ndarray], sample: Transitions) -> dict[str, np.ndarray]:
    """For each shared network, the inverse Fisher information of its head, per slot with a use.

    A step at the rate 1/n then weighs what it sees as much as one among n such slots.
    """
    state, candidate = np.nonzero(sample.allowed)
    rows, moment = sample.rows[state, candidate].astype(np.float32), sample.moment[state].astype(np.float32)
    share = sample.weight[state] / max(sample.weight[sample.size > 0].sum(), 1)
    inverses = {}
    for network in ("actor", "critic"):
        trunk = Trunk(weights, network)
        hidden = trunk.last(trunk.first(rows, moment))
        chance = expit(hidden.dot(trunk.head[:, 0]))
        fisher = (hidden.T * (share * chance * (1 - chance))).dot(hidden).astype(np.float64)
        damping = max(DAMPING * fisher.diagonal().mean(), LEAST_DAMPING)
        inverse = np.linalg.inv(fisher + damping * np.eye(len(fisher)))
        inverses[f"{network}.preconditioner"] = inverse.astype(np.float32)
    return inverses
