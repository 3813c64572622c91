"""The declaration of the apps task."""

from mdf.deepapp.questions import PROTOCOLS
from mdf.deepapp.settings import PRESETS
from mdf.tasks.apps.export import export
from mdf.tasks.apps.held_out import held_out
from mdf.tasks.apps.models import MODELS
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.predictor import PredictOptions, SlotPredictor
from mdf.tasks.apps.protocols import prepare
from mdf.tasks.apps.training import TrainOptions, fit
from mdf.tasks.task import Task

TASK = Task(
    prepare=prepare,
    protocols=PROTOCOLS,
    models=MODELS,
    slow=("lstm", "dqn", "deepapp-paper"),
    options=Options,
    held_out=held_out,
    train=fit,
    load=SlotPredictor.load,
    trainable=tuple(PRESETS),
    train_options=TrainOptions,
    predict_options=PredictOptions,
    metric="f1",
    convertible=tuple(PRESETS),
    export=export,
    live_calls=("agent",),
)
