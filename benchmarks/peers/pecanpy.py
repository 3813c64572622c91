"""PecanPy's side of benchmarks/graphs.py, on all cores.

Usage: python -P pecanpy.py MODE GRAPH.npz SETTINGS_JSON SEED OUT.npy
(-P, or this file would be imported in the package's place.)
"""

import json
import os
import sys

import numpy as np
from gensim.models import Word2Vec
from pecanpy import pecanpy
from scipy.sparse import load_npz

mode, source, text, seed, out = sys.argv[1:]
settings, cells = json.loads(text), load_npz(source).toarray()
names = [str(node) for node in range(len(cells))]
walker = getattr(pecanpy, mode).from_mat(
    cells, names, p=settings["p"], q=settings["q"], random_state=int(seed)
)
# Its own `embed` is these two calls, but takes neither `negative` nor `sample`. It counts steps, not nodes.
model = Word2Vec(
    walker.simulate_walks(settings["walks"], settings["walk_length"] - 1),
    vector_size=settings["dimensions"],
    window=settings["window"],
    negative=settings["negatives"],
    epochs=settings["epochs"],
    workers=os.cpu_count(),
    seed=int(seed),
    sg=1,
    min_count=1,
    sample=0,
)
np.save(out, model.wv[names])
