"""The gaps between samples, which live in `mdf.study.silence`."""

from mdf.study.silence import before_gaps, ends

__all__ = ["before_gaps", "ends"]
