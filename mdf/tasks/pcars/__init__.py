"""Pervasive context-aware recommendation: which app will someone open now?"""

from mdf.tasks.pcars.data import Options
from mdf.tasks.pcars.held_out import held_out
from mdf.tasks.pcars.protocols import LEAKS, prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare,
    protocols=tuple(LEAKS),
    models={
        "popular": "mdf.tasks.pcars.baselines:Popular",
        "frequent": "mdf.tasks.pcars.baselines:Frequent",
        "recent": "mdf.tasks.pcars.baselines:Recent",
        "lightgbm": "mdf.tasks.pcars.ranker:Ranker",
        "fm": "mdf.tasks.pcars.factors:FactorisationMachine",
        "tree": "mdf.tasks.pcars.tree:PaperTree",
        "network": "mdf.tasks.pcars.network:PaperNetwork",
    },
    slow=("fm", "tree", "network"),
    options=Options,
    held_out=held_out,
)
