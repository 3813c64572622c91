"""The paper's decision tree."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mdf.tasks.context.classifier import Classifier


def paper_tree(features: np.ndarray, labels: np.ndarray, seed: int) -> Classifier:
    """The best depth and leaf size in table 3 of Campana and Delmastro (2021), with no class weights."""
    return DecisionTreeClassifier(max_depth=15, min_samples_leaf=45, random_state=seed).fit(features, labels)
