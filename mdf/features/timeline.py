"""The timeline, which lives in `mdf.study.timeline`."""

from mdf.study.timeline import LANE, Integers, Spans, instant_of, number_among, position, ranges

__all__ = ["LANE", "Integers", "Spans", "instant_of", "number_among", "position", "ranges"]
