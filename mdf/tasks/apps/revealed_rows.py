"""Handing the rows of a log to a user's model as time passes, with no way back to the later ones."""

import numpy as np


class RevealedRows:
    """Gives ever longer beginnings of an array, each in constant time on average.

    A slice of the array itself would lead to all of it through `.base`. These are slices of a buffer that is
    filled as rows are asked for, and that grows by doubling, so that not even its size tells what is to come.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows
        self._buffer = self._revealed = rows[:0].copy()

    def first(self, count: int) -> np.ndarray:
        """The first `count` rows. `count` must never fall."""
        filled = len(self._revealed)
        if count > len(self._buffer):
            self._buffer = np.zeros((2 * count, *self._rows.shape[1:]), self._rows.dtype)
            filled = 0
        if count > filled:
            self._buffer[filled:count] = self._rows[filled:count]
            self._revealed = self._buffer[:count]
        return self._revealed
