"""A batch's rows, line by line."""

import numpy as np
import polars as pl


class Records:
    """The rows that came from one line, such as the items of a scan, stand or fall together."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows = rows
        origin, line = rows["_origin"].to_numpy(), rows["_line"].to_numpy()
        opens = np.ones(rows.height, bool)
        opens[1:] = (origin[1:] != origin[:-1]) | (line[1:] != line[:-1])
        self.numbers = np.cumsum(opens) - 1  # each row's record
        self._starts = np.flatnonzero(opens)

        bad_rows = rows["_reason"].is_not_null().arg_true().to_numpy()
        bad_records, first = np.unique(self.numbers[bad_rows], return_index=True)
        self.are_sound = ~np.isin(self.numbers, bad_records)  # by row
        self._telling = self._starts.copy()  # each record's row with the reason, if it has one
        self._telling[bad_records] = bad_rows[first]

    def outcomes(self, gained: np.ndarray) -> pl.DataFrame:
        """A row per record, for `ledger.runs`. A line is kept if the table `gained` any of its rows."""
        return self._rows.select("_origin", "_line", "_lines", "_reason")[self._telling].with_columns(
            _nulled=np.add.reduceat(self._rows["_nulled"].to_numpy(), self._starts),
            _gained=np.logical_or.reduceat(gained, self._starts),
        )
