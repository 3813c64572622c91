"""The `data` argument of public functions: a study, or the user's own frames.

The same rules hold wherever frames are taken. They may be of pandas or polars, lazy or not. `columns` maps
mdf's column names to the frame's. A pandas time index is the time, and times with a zone need no `timezone`.
Ids come back in the type that they were given in. Several people's rows are never taken for one person's.
"""

from mdf.inputs.checking import ONLY_PARTICIPANT
from mdf.inputs.frames import Columns, Frame, codes_of, id_type_of, is_frame, to_polars, with_id_type
from mdf.inputs.opening import ColumnsByTable, StudyOrFrames, is_study, open_input
from mdf.inputs.tables import MOMENTS, FrameInput, Input, StudyInput

__all__ = [
    "MOMENTS",
    "ONLY_PARTICIPANT",
    "Columns",
    "ColumnsByTable",
    "Frame",
    "FrameInput",
    "Input",
    "StudyInput",
    "StudyOrFrames",
    "codes_of",
    "id_type_of",
    "is_frame",
    "is_study",
    "open_input",
    "to_polars",
    "with_id_type",
]
