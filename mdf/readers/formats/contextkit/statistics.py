"""A compiled parser for the three logs of sensor statistics, which hold most of an upload's bytes.

The kernel is one long function because calls that pass arrays cost more here than the parsing.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

WHOLE, TOO_FEW, TOO_MANY, BLANK = range(4)
PER_AXIS, VARIANCE = 14, 8
TAB, NEWLINE, RETURN, MINUS, PLUS, POINT, ZERO, NINE, EXPONENT = b"\t\n\r-+.09E"
NAN, INFINITY = (int.from_bytes(word[-7:]) for word in (b"NaN", b"Infinity"))
POWERS = 10.0 ** np.arange(-280, 281)
FLOAT32_MAX = float(np.finfo(np.float32).max)
ONE = np.uint64(1)  # unsigned indices spare numba's check for negative ones


class ParsedStatistics(NamedTuple):
    values: NDArray[np.float32]  # field by line; NaN stands for no value
    states: NDArray[np.int64]
    times: NDArray[np.int64]  # -1 unless it is all digits
    spelled_times: list[str]  # of the lines whose time is -1


def count_lines(content: bytes) -> int:
    """As `content.count`, several times as fast, and while other threads run."""
    return _newlines(np.frombuffer(content, np.uint8))


def parse_log(content: bytes, lines: int, fields: int) -> ParsedStatistics:
    """Parse so many `lines`, each ended by a newline."""
    values, facts = np.empty((fields, lines), np.float32), np.empty((lines, 4), np.int64)
    _parse(np.frombuffer(content, np.uint8), values, facts)
    spans = facts[facts[:, 1] < 0, 2:].tolist()
    spelled = [content[start:end][:64].decode(errors="replace") for start, end in spans]
    return ParsedStatistics(values, facts[:, 0], facts[:, 1], spelled)


@njit(cache=True, nogil=True)
def _newlines(text: NDArray[np.uint8]) -> int:
    count = np.uint32(0)
    for at in range(len(text)):
        count = np.uint32(count + (text[at] == NEWLINE))
    return int(count)


@njit(cache=True, nogil=True)
def _parse(text: NDArray[np.uint8], values: NDArray[np.float32], lines: NDArray[np.int64]) -> None:
    """`lines[row]` gets the line's state, its time, and where the time lies."""
    fields, at, row = np.uint64(values.shape[0]), np.uint64(0), np.uint64(0)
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
        state = TOO_FEW if field < fields else TOO_MANY if has_more else WHOLE
        lines[row, 0] = BLANK if lines[row, 2] == lines[row, 3] else state
        for axis in range(0, values.shape[0], PER_AXIS):
            # An axis with no samples is all -1, which no variance can be.
            if field < fields or values[axis + VARIANCE, row] == -1:
                for statistic in range(axis, axis + PER_AXIS):
                    values[statistic, row] = np.nan
        at, row = at + ONE, row + ONE
