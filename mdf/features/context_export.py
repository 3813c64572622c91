"""Writing the context table to a file."""

from collections.abc import Collection

from mdf._utils.files import PathLike
from mdf.features.context import context_batches
from mdf.features.pieces import write_pieces
from mdf.study.commands import reads_study
from mdf.study.study import StudyLike, open_study


@reads_study()
def write_context_table(
    study: StudyLike,
    out: PathLike,
    *,
    participants: Collection[str] | None = None,
    sensors: Collection[str] | None = None,
) -> int:
    """Write `context_table` to a .csv or .parquet file in bounded memory. Returns the number of rows."""
    opened = open_study(study)
    pieces = context_batches(opened, participants=participants, sensors=sensors)
    return write_pieces(pieces, out, opened.clock())[0]
