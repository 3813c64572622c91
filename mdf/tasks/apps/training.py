"""`mdf train apps`."""

from dataclasses import dataclass

from mdf._utils.errors import MdfError
from mdf._utils.options import known
from mdf.deepapp.context import Senses
from mdf.deepapp.questions import ACTIVE_SLOTS, SLOTS
from mdf.tasks.app_studies import key_of
from mdf.tasks.apps.data import read_usage, with_context
from mdf.tasks.apps.interface import Past
from mdf.tasks.apps.options import ModelOptions
from mdf.tasks.apps.predictor import SlotPredictor
from mdf.tasks.task import TrainingRun


@dataclass(frozen=True)
class TrainOptions(ModelOptions):
    protocol: str = SLOTS  # with active-slots the model always names an app, as for a phone in use


def fit(training: TrainingRun) -> SlotPredictor:
    from mdf.tasks.apps.agent import settings_of, trained  # imports Keras, which loading a model must not

    study, options = training.study, training.options
    protocol = known("protocol", options.protocol, (SLOTS, ACTIVE_SLOTS))
    settings = settings_of(training.model, options)
    if not settings.general:
        raise MdfError("A saved model is a general agent. Drop general=false, which is for `mdf bench apps`.")
    usage = read_usage(study, options.slot_minutes)
    senses = Senses.fit(study, None, pois=options.pois, context=options.context)
    past = Past(with_context(usage.logs, study, senses), protocol, training.seed, options, usage.apps, senses)
    if (agent := trained(past, settings, training.checkpoints)) is None:
        raise MdfError(
            f"{study.path} has too few slots to learn from. Add app uses, or raise the setting buffer."
        )
    return SlotPredictor(agent, senses.without_coordinates(), key_of(study))
