"""Training data for the ranker: which of some listed apps was opened, and the softmax loss of that."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mdf.tasks.pcars.shortlists import Shortlist

RIVALS = 5.0  # about how many apps of a shortlist are drawn
LINEAR_CHOICES = 15_000  # enough for a hundred weights
RIDGE = 30.0


@dataclass(frozen=True, eq=False)
class Choices:
    """A row per app, in runs of `sizes` rows that each hold one used app. `logits` are the scores so far."""

    features: np.ndarray
    is_used: np.ndarray
    logits: np.ndarray
    sizes: np.ndarray

    @classmethod
    def drawn(cls, shortlist: Shortlist, used: np.ndarray, random: np.random.Generator) -> "Choices":
        """Each used app and a draw of its rivals, the likelier the more often.

        Taking the log of the chance of being drawn from every logit leaves the softmax unbiased.
        """
        is_used = shortlist.apps == used[:, None]
        weight = np.sqrt(shortlist.guess)
        chance = np.minimum(RIVALS * weight / weight.sum(axis=1, keepdims=True), 1)
        kept = is_used | (random.random(chance.shape) < chance)
        kept &= (is_used.any(axis=1) & (kept.sum(axis=1) > 1))[:, None]
        sizes, logits = kept.sum(axis=1), np.log(shortlist.guess / chance)
        return cls(shortlist.rows(*np.nonzero(kept)), is_used[kept], logits[kept], sizes[sizes > 0])

    @classmethod
    def joined(cls, parts: list["Choices"]) -> "Choices":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def chances(self, raw: np.ndarray) -> np.ndarray:
        """Each app's chance within its run, with `raw` added to the logits."""
        logits, starts = raw + self.logits, np.cumsum(self.sizes) - self.sizes
        odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), self.sizes))
        return odds / np.repeat(np.add.reduceat(odds, starts), self.sizes)

    def derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = self.chances(raw)
        return chance - self.is_used, chance * (1 - chance)

    def linear_weights(self, random: np.random.Generator) -> np.ndarray:
        """A ridge-penalised conditional logit, which learns from far fewer uses than trees do."""
        picked = random.permutation(len(self.sizes)) < LINEAR_CHOICES
        rows = np.repeat(picked, self.sizes)
        some = Choices(self.features[rows], self.is_used[rows], self.logits[rows], self.sizes[picked])
        terms = _terms(some.features)
        means = np.add.reduceat(terms, np.cumsum(some.sizes) - some.sizes) / some.sizes[:, None]
        terms -= np.repeat(means, some.sizes, axis=0)
        spread = terms.std(axis=0)
        scale = np.where(spread > 1e-4, 1 / (spread + 0.02), 0)
        terms *= scale

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            # einsum, unlike a matrix product, rounds alike with any number of threads.
            chance = some.chances(np.einsum("rf,f->r", terms, weights.astype(np.float32)))
            gradient = np.einsum("rf,r->f", terms, (chance - some.is_used).astype(np.float32))
            penalty = RIDGE * (weights**2).sum() / 2
            return penalty - np.log(chance[some.is_used] + 1e-30).sum(), gradient + RIDGE * weights

        fitted = minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options={"maxiter": 40})
        return (fitted.x * scale).astype(np.float32)


def linear_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    parts = np.array_split(features, len(features) // 4096 + 1)
    return np.concatenate([np.einsum("rf,f->r", _terms(part), weights) for part in parts])


def _terms(features: np.ndarray) -> np.ndarray:
    """Signed square roots, which suit shares, of all but the category."""
    numbers = features[:, 1:]
    return np.copysign(np.sqrt(np.fmax(np.abs(numbers), 0)), numbers)
