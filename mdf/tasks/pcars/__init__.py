"""Pervasive context-aware recommendation: which app will someone open now?"""

from mdf.tasks.pcars.protocols import LEAKS, prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare,
    protocols=tuple(LEAKS),
    models={
        "popular": "mdf.tasks.pcars.baselines:Popular",
        "frequent": "mdf.tasks.pcars.baselines:Frequent",
        "recent": "mdf.tasks.pcars.baselines:Recent",
    },
)
