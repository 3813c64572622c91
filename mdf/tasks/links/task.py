"""The declaration of the links task."""

from mdf.tasks.links.export import export
from mdf.tasks.links.held_out import held_out
from mdf.tasks.links.models import MODELS
from mdf.tasks.links.options import BenchOptions, Options, PredictOptions
from mdf.tasks.links.protocols import LEAKS, prepare
from mdf.tasks.links.training import fit, load
from mdf.tasks.task import Task

TASK = Task(
    prepare=prepare,
    protocols=tuple(LEAKS),
    models=MODELS,
    slow=("deepwalk", "node2vec", "network"),
    options=BenchOptions,
    held_out=held_out,
    train=fit,
    load=load,
    trainable=("lightgbm", *(name for name in MODELS if name != "lightgbm")),
    train_options=Options,
    predict_options=PredictOptions,
    metric="average_precision",
    convertible=("network",),
    export=export,
)
