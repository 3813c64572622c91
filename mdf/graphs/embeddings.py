"""Node embeddings: DeepWalk (Perozzi et al., 2014) and node2vec (Grover and Leskovec, 2016)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from numbers import Integral

import numpy as np
from scipy.sparse import csr_array

from mdf._utils.errors import MdfError
from mdf._utils.progress import track
from mdf.graphs.skipgram import learn, noise_table, zero_vectors
from mdf.graphs.walks import Walker

LARGEST_SETTING = 10_000


@dataclass(frozen=True)
class EmbeddingSettings:
    """The defaults are node2vec's own. DeepWalk is `weighted=False`, with p and q left at 1."""

    dimensions: int = 128
    walk_length: int = 80  # nodes in a walk
    walks: int = 10  # from each node
    window: int = 10  # how many steps apart two nodes of a walk can be and count as each other's context
    p: float = 1.0  # above 1, a walk avoids stepping straight back
    q: float = 1.0  # above 1, it stays among the neighbours of where it came from; below, it moves outward
    weighted: bool = True  # steps follow the edges' weights
    epochs: int = 1  # passes of skip-gram over the walks
    negatives: int = 5  # random nodes set against each true one
    threads: int = 1  # of skip-gram; more are quicker, but the vectors then differ from run to run

    def __post_init__(self) -> None:
        for name in ("dimensions", "walk_length", "walks", "window", "epochs", "negatives", "threads"):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and 1 <= int(value) <= LARGEST_SETTING):
                raise MdfError(f"`{name}` is a whole number from 1 to {LARGEST_SETTING:,}, not {value!r}.")


NODE2VEC = EmbeddingSettings()
DEEPWALK = EmbeddingSettings(weighted=False)


def embed(adjacency: csr_array, settings: EmbeddingSettings = NODE2VEC, seed: int = 0) -> np.ndarray:
    """One float32 vector per row of a symmetric adjacency matrix; zeros for a node with no edge.

    Skip-gram uses negative sampling, for DeepWalk too, whose paper has a hierarchical softmax.
    """
    walker = Walker(adjacency, settings.walk_length, settings.p, settings.q, settings.weighted)
    random = np.random.default_rng(seed)
    vectors, outputs = (zero_vectors(walker.nodes, settings.dimensions) for _ in range(2))
    if not len(walker.starts):
        return vectors
    vectors[walker.starts] = random.uniform(-1, 1, vectors[walker.starts].shape) / settings.dimensions
    visits, rounds = np.zeros(walker.nodes), settings.walks * settings.epochs
    with ThreadPoolExecutor(settings.threads) as pool:
        # Walks are made again for each epoch, so that only one round is in memory at a time.
        for turn in track(range(rounds), "Embedding"):
            walks = walker.round(turn % settings.walks, seed)
            visits += np.bincount(walks.ravel(), minlength=walker.nodes)
            done = (turn + np.arange(len(walks)) / len(walks)) / rounds
            streams = random.integers(2**64, size=len(walks), dtype=np.uint64)
            shares = (np.array_split(column, settings.threads) for column in (walks, done, streams))
            common = vectors, outputs, noise_table(visits, random), settings.window, settings.negatives
            list(pool.map(learn, *shares, *map(repeat, common)))
    return vectors
