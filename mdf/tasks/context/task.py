"""The declaration of the context task."""

from mdf.tasks.context.classifier import MODELS
from mdf.tasks.context.export import export
from mdf.tasks.context.held_out import held_out
from mdf.tasks.context.options import BenchOptions, Options
from mdf.tasks.context.protocols import LEAKS
from mdf.tasks.context.scoring import prepare
from mdf.tasks.context.training import fit, load
from mdf.tasks.task import Task

TASK = Task(
    prepare=prepare,
    protocols=tuple(LEAKS),
    models=MODELS,
    slow=("network",),
    options=BenchOptions,
    held_out=held_out,
    train=fit,
    load=load,
    trainable=tuple(reversed(MODELS)),
    train_options=Options,
    metric="balanced_accuracy",
    convertible=("network",),
    export=export,
    live_calls=("now", "classify"),
)
