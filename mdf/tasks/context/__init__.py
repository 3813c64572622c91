"""Context recognition: which situation is someone in, given one minute of their sensors?"""

from mdf.tasks.context.protocols import LEAKS, Options, prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare,
    protocols=tuple(LEAKS),
    models={
        "majority": "mdf.tasks.context.classifier:Majority",
        "tree": "mdf.tasks.context.tree:paper_tree",
        "lightgbm": "mdf.tasks.context.boosting:BoostedTrees",
    },
    options=Options,
)
