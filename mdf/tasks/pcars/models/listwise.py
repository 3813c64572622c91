"""The ranker's loss: a sampled softmax over short lists of apps, of which one was opened."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mdf.tasks.pcars.models.shortlists import Shortlist

NEGATIVES = 5.0  # about how many apps of a shortlist are drawn
LINEAR_LISTS = 15_000  # enough to fit a hundred weights
RIDGE = 30.0


@dataclass(frozen=True, eq=False)
class SampledLists:
    """A row per app, in consecutive lists of `sizes` rows that each hold one used app."""

    features: np.ndarray
    is_used: np.ndarray
    logits: np.ndarray  # the scores so far, to which a model learns to add
    sizes: np.ndarray

    @classmethod
    def drawn(cls, shortlist: Shortlist, used: np.ndarray, random: np.random.Generator) -> "SampledLists":
        """Each used app and some negatives from its shortlist, the likelier ones more often.

        Subtracting the log of the probability of being drawn from every logit leaves the softmax unbiased.
        """
        is_used = shortlist.apps == used[:, None]
        draw_probability = draw_probabilities(shortlist)
        kept = is_used | (random.random(draw_probability.shape) < draw_probability)
        has_both_kinds = is_used.any(axis=1) & (kept.sum(axis=1) > 1)
        kept &= has_both_kinds[:, None]
        sizes, logits = kept.sum(axis=1), np.log(shortlist.prior / draw_probability)
        return cls(shortlist.feature_rows(*np.nonzero(kept)), is_used[kept], logits[kept], sizes[sizes > 0])

    @classmethod
    def joined(cls, parts: list["SampledLists"]) -> "SampledLists":
        names = ("features", "is_used", "logits", "sizes")
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def probabilities(self, added: np.ndarray) -> np.ndarray:
        """Each app's probability within its list, once a model's scores are `added` to the logits."""
        logits, starts = added + self.logits, self.starts
        odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), self.sizes))
        return odds / np.repeat(np.add.reduceat(odds, starts), self.sizes)

    def derivatives(self, added: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the loss and the diagonal of its Hessian, as LightGBM takes them."""
        probability = self.probabilities(added)
        return probability - self.is_used, probability * (1 - probability)


def draw_probabilities(shortlist: Shortlist) -> np.ndarray:
    """For each listed app, the probability that it is drawn as a negative."""
    weight = np.sqrt(shortlist.prior)
    return np.minimum(NEGATIVES * weight / weight.sum(axis=1, keepdims=True), 1)


def fit_linear(lists: SampledLists, random: np.random.Generator) -> np.ndarray:
    """The weights of a ridge-penalised conditional logit, which learns from far fewer uses than trees do."""
    is_picked = random.permutation(len(lists.sizes)) < LINEAR_LISTS
    rows = np.repeat(is_picked, lists.sizes)
    picked = SampledLists(
        lists.features[rows], lists.is_used[rows], lists.logits[rows], lists.sizes[is_picked]
    )
    terms = _linear_terms(picked.features)
    list_means = np.add.reduceat(terms, picked.starts) / picked.sizes[:, None]
    terms -= np.repeat(list_means, picked.sizes, axis=0)
    spread = terms.std(axis=0)
    scale = np.where(spread > 1e-4, 1 / (spread + 0.02), 0)
    terms *= scale

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # einsum, unlike a matrix product, rounds alike with any number of threads.
        probability = picked.probabilities(np.einsum("rf,f->r", terms, weights.astype(np.float32)))
        gradient = np.einsum("rf,r->f", terms, (probability - picked.is_used).astype(np.float32))
        penalty = RIDGE * (weights**2).sum() / 2
        return penalty - np.log(probability[picked.is_used] + 1e-30).sum(), gradient + RIDGE * weights

    start = np.zeros(len(scale))
    fitted = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 40})
    return (fitted.x * scale).astype(np.float32)


def linear_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    parts = np.array_split(features, len(features) // 4096 + 1)  # each stays in the processor's cache
    return np.concatenate([np.einsum("rf,f->r", _linear_terms(part), weights) for part in parts])


def _linear_terms(features: np.ndarray) -> np.ndarray:
    """The signed square roots, which suit shares, of all features but the category. NaN becomes 0."""
    numbers = features[:, 1:]
    return np.copysign(np.sqrt(np.fmax(np.abs(numbers), 0)), numbers)
