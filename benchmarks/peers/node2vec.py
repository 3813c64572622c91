"""The node2vec package's side of benchmarks/graphs.py.

Usage: python -P node2vec.py embed|transitions GRAPH.npz SETTINGS_JSON SEED OUT.npy
(-P, or this file would be imported in the package's place.)
"""

import json
import os
import sys

import networkx as nx
import numpy as np
from node2vec import Node2Vec
from scipy.sparse import load_npz

task, source, text, seed, out = sys.argv[1:]
settings, graph = json.loads(text), nx.from_scipy_sparse_array(load_npz(source))
walker = Node2Vec(
    graph,
    dimensions=settings["dimensions"],
    walk_length=settings["walk_length"],
    num_walks=settings["walks"],
    p=settings["p"],
    q=settings["q"],
    workers=1,  # more would each be sent a copy of its tables
    quiet=True,
    seed=int(seed),
)
if task == "transitions":
    result = np.zeros((len(graph),) * 3)
    for node, entry in walker.d_graph.items():
        for previous, chances in entry["probabilities"].items():
            result[previous, node, entry["neighbors"]] = chances
else:
    model = walker.fit(
        window=settings["window"],
        negative=settings["negatives"],
        epochs=settings["epochs"],
        workers=os.cpu_count(),
        seed=int(seed),
        min_count=1,
        sample=0,
    )
    result = model.wv[[str(node) for node in graph]]
np.save(out, result)
