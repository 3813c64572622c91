"""Rebuilding the derived tables of a study that is read-only, or that another command is writing to."""

import atexit
import copy
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import polars as pl

from mdf._utils.scratch import scratch_folder
from mdf.study.manifest import Manifest
from mdf.study.part_files import ChangedError
from mdf.study.study import Selection, Study
from mdf.study.writer import Writer


class Overlay(Writer):
    """Reads the study, and stages what it derives in a private temporary folder. It never commits."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        super().__init__(path, copy.deepcopy(manifest))

    def commit(self) -> None:
        raise NotImplementedError("The study is read-only.")

    def _scan(self, name: str, select: Selection, schema: pl.Schema | None = None) -> pl.LazyFrame:
        return Study._scan(self, name, select, schema)  # with no lock, files can be replaced at any time

    def _move_to(self, manifest: Manifest) -> None:
        raise ChangedError(self.path)

    def _staged_file(self, name: str) -> Path:
        return _scratch() / name


@cache
def _scratch() -> Path:
    """Kept until the process ends, since a lazy frame can outlive the study that it came from."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
