"""Node embeddings: DeepWalk (Perozzi et al., 2014) and node2vec (Grover and Leskovec, 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.sparse import csr_array

from mdf.errors import MdfError
from mdf.graphs.walks import Walker

LONGEST_WALK = 10_000  # gensim silently cuts longer ones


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
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise MdfError(f"The embedding's {name} is a whole number from 1 up, not {value!r}.")
        if self.walk_length > LONGEST_WALK:
            raise MdfError(f"A walk has at most {LONGEST_WALK:,} nodes. Take more walks, and shorter ones.")


NODE2VEC = EmbeddingSettings()
DEEPWALK = EmbeddingSettings(weighted=False)


def embed(adjacency: csr_array, settings: EmbeddingSettings = NODE2VEC, seed: int = 0) -> np.ndarray:
    """One float32 vector per row of a symmetric adjacency matrix; zeros for a node with no edge.

    Skip-gram uses negative sampling, for DeepWalk too, whose paper has a hierarchical softmax.
    """
    from gensim.models import Word2Vec

    walker = Walker(adjacency, settings.walk_length, settings.p, settings.q, settings.weighted)
    vectors = np.zeros((walker.nodes, settings.dimensions), np.float32)
    if not len(walker.starts):
        return vectors
    corpus = _Corpus(walker, settings.walks, seed)
    visits = sum(np.bincount(walks.ravel(), minlength=walker.nodes) for walks in corpus.rounds())
    model = Word2Vec(
        vector_size=settings.dimensions,
        window=settings.window,
        negative=settings.negatives,
        workers=settings.threads,
        seed=seed % 2**32,
        sg=1,
        min_count=1,
        sample=0,  # in a small graph every node is a frequent word, and most steps would be thrown away
    )
    model.build_vocab_from_freq({node: int(visits[node]) for node in walker.starts.tolist()})
    model.train(corpus, total_examples=len(walker.starts) * settings.walks, epochs=settings.epochs)
    vectors[model.wv.index_to_key] = model.wv.vectors
    return vectors


@dataclass(frozen=True)
class _Corpus:
    """The walks, made anew on each pass, so that one round is in memory at a time."""

    walker: Walker
    count: int
    seed: int

    def rounds(self) -> Iterator[np.ndarray]:
        return (self.walker.round(number, self.seed) for number in range(self.count))

    def __iter__(self) -> Iterator[list[int]]:
        return (walk.tolist() for walks in self.rounds() for walk in walks)
