"""Seeding Keras for the length of a block."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mdf._utils.extras import import_keras


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Keras, which also seeds Python's and numpy's global generators, and then put those two back."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    import_keras().utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
