"""What turns an online gradient step on a head into a natural-gradient step.

A hidden layer's units are strongly correlated. Plain steps then jitter along a few directions, and learn
nothing along the rest.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from mdf.deepapp.buffer import Transitions
from mdf.deepapp.policy import Trunk

BLOCK = 128  # states
DAMPING = 0.03  # of the mean eigenvalue, added to each
LEAST_DAMPING = 1e-3  # for a routine so sure that it leaves no curvature


def preconditioners(weights: Mapping[str, np.ndarray], sample: Transitions) -> dict[str, np.ndarray]:
    """For each shared network, the inverse Fisher information of its head, per slot with a use.

    A step at the rate 1/n then weighs what it sees as much as one among n such slots.
    """
    share = sample.weight / max(sample.weight[sample.size > 0].sum(), 1)
    inverses = {}
    for network in ("actor", "critic"):
        trunk = Trunk(weights, network)
        fisher = np.zeros((len(trunk.head), len(trunk.head)))
        for start in range(0, len(share), BLOCK):
            part = Transitions(*(column[start : start + BLOCK] for column in sample))
            hidden = np.array(
                [*map(trunk.hidden, part.rows.astype(np.float32), part.moment.astype(np.float32))]
            )
            chance = expit(hidden @ trunk.head[:, 0])
            curvature = share[start : start + BLOCK, None] * chance * (1 - chance) * part.allowed
            hidden = hidden.reshape(curvature.size, -1)
            fisher += (hidden.T * curvature.ravel()) @ hidden
        damping = max(DAMPING * fisher.diagonal().mean(), LEAST_DAMPING)
        inverse = np.linalg.inv(fisher + damping * np.eye(len(fisher)))
        inverses[f"{network}.preconditioner"] = inverse.astype(np.float32)
    return inverses
