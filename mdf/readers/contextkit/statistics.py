"""A compiled parser for the three logs of sensor statistics, which hold most of an upload's bytes.

It is one function because calls that pass arrays cost more here than the parsing.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

WHOLE, TOO_FEW, TOO_MANY = 0, 1, 2
PER_AXIS, VARIANCE = 14, 8
TAB, NEWLINE, RETURN, MINUS, PLUS, POINT, ZERO, NINE, EXPONENT = b"\t\n\r-+.09E"
NAN, INFINITY = (int.from_bytes(word[-7:]) for word in (b"NaN", b"Infinity"))
POWERS = 10.0 ** np.arange(-280, 281)
FLOAT32_MAX = float(np.finfo(np.float32).max)
ONE = np.uint64(1)  # unsigned indices spare numba's check for negative ones


@njit(cache=True, nogil=True)
def parse_statistics(
    text: NDArray[np.uint8], first: int, values: NDArray[np.float32], lines: NDArray[np.int64]
) -> None:
    """Parse newline-ended `text` into `values[:, row]`, for rows from `first`; NaN stands for no value.

    `lines[row]` gets the line's state, its time if that is all digits (else -1), and where the time lies.
    """
    fields, at, row = np.uint64(values.shape[0]), np.uint64(0), np.uint64(first)
    while at < len(text):
        start, time = at, 0
        while text[at] != TAB and text[at] != NEWLINE:
            time = time * 10 + text[at] - ZERO if ZERO <= text[at] <= NINE and 0 <= time < 10**13 else -1
            at += ONE
        lines[row, 1], lines[row, 2], lines[row, 3] = time if at > start else -1, start, at

        field = np.uint64(0)
        while field < fields and text[at] == TAB:
            is_negative = text[at + ONE] == MINUS
            at = begin = at + ONE + np.uint64(is_negative)
            digits, scale = 0.0, 0
            while ZERO <= text[at] <= NINE:
                digits, at = digits * 10 + (text[at] - ZERO), at + ONE
            if at == begin:
                word = 0
                while text[at] > NINE:
                    word, at = (word & 0xFFFFFFFFFFFF) << 8 | text[at], at + ONE
                if word != NAN and word != INFINITY:
                    break
                digits = np.nan
            if text[at] == POINT:
                at += ONE
                while ZERO <= text[at] <= NINE:
                    digits, scale, at = digits * 10 + (text[at] - ZERO), scale - 1, at + ONE
            if text[at] & 0xDF == EXPONENT:  # in either case
                is_small = text[at + ONE] == MINUS
                at = begin = at + ONE + np.uint64(is_small or text[at + ONE] == PLUS)
                exponent = 0
                while ZERO <= text[at] <= NINE and exponent < 1000:
                    exponent, at = exponent * 10 + text[at] - ZERO, at + ONE
                if at == begin:
                    break
                scale += -exponent if is_small else exponent
            value = digits * POWERS[min(max(scale, -280), 280) + 280]
            values[field, row] = np.nan if value > FLOAT32_MAX else -value if is_negative else value
            field += ONE

        has_more = False
        while text[at] != NEWLINE:
            has_more |= text[at] != TAB and text[at] != RETURN
            at += ONE
        lines[row, 0] = TOO_FEW if field < fields else TOO_MANY if has_more else WHOLE
        for axis in range(0, values.shape[0], PER_AXIS):
            # An axis with no samples is all -1, which no variance can be.
            if field < fields or values[axis + VARIANCE, row] == -1:
                for statistic in range(axis, axis + PER_AXIS):
                    values[statistic, row] = np.nan
        at, row = at + ONE, row + ONE
