"""Context recognition: which situation is someone in, given what their phone has sensed so far?"""

from mdf.tasks.context.classifier import MODELS
from mdf.tasks.context.held_out import held_out
from mdf.tasks.context.options import BenchOptions
from mdf.tasks.context.protocols import LEAKS
from mdf.tasks.context.scoring import prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare, protocols=tuple(LEAKS), models=MODELS, slow=("network",), options=BenchOptions, held_out=held_out
)
