"""The declaration of the links task."""

from mdf.tasks.links.export import export
from mdf.tasks.links.models import MODELS
from mdf.tasks.links.options import BenchOptions, Options, PredictOptions
from mdf.tasks.links.predictor import load, train
from mdf.tasks.links.protocols import PROTOCOLS, held_out, prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare=prepare,
    protocols=tuple(PROTOCOLS),
    models=MODELS,
    slow=("deepwalk", "node2vec", "network"),
    options=BenchOptions,
    held_out=held_out,
    train=train,
    load=load,
    trainable=("lightgbm", *(name for name in MODELS if name != "lightgbm")),
    train_options=Options,
    predict_options=PredictOptions,
    metric="average_precision",
    convertible=("network",),
    export=export,
)
