"""DeepAPP's live agent on a converted model, whose networks run in onnxruntime or LiteRT."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.conversion.exported import Exported, naming_converted
from mdf.deepapp.agent import Agent
from mdf.deepapp.context import Context
from mdf.deepapp.policy import Heads, Policy, View
from mdf.deepapp.rewards import Goal
from mdf.deepapp.settings import Settings
from mdf.features.app_history import APP_FEATURES, CONTEXTS, MOMENT_FEATURES
from mdf.features.app_history_state import NEVER
from mdf.models.storage import OtherFeaturesError, typed, typed_fields


@dataclass(frozen=True, eq=False)
class _RuntimePolicy(Policy):
    """A view holds the networks' outputs or, for a critic that takes actions, its other inputs."""

    exported: Exported

    def view(self, allowed: np.ndarray, rows: np.ndarray, moment: np.ndarray) -> View:
        state: Any = {"rows": rows[None], "moment": moment[None]}
        if self.settings.is_shared:
            outputs = self.exported.run(**state)
            return View(allowed, outputs["actor"][0], outputs["critic"][0])
        no_action = np.zeros((1, 1, len(allowed)))
        return View(allowed, self.exported.run(**state, actions=no_action)["actor"][0], state)

    def _with_actions(self, first: Any, actions: np.ndarray) -> np.ndarray:
        return self.exported.run(**first, actions=actions[None])["critic"][0]


class ExportedAgent(Agent):
    """Decides as `predictor.agent(online=False)` does: app histories grow, and the weights stay as trained.

    `context_names` names the numbers of a context's vector.
    """

    def __init__(self, path: PathLike) -> None:
        exported = Exported.load(path)
        if (task := exported.description["task"]) != "apps":
            raise MdfError(f"{path} is a {task} model. Convert one from `mdf train apps`.")
        with naming_converted(path):
            self._start(exported)
            self.rehearse()

    def _start(self, exported: Exported) -> None:
        definition = exported.description["definition"]
        features = definition["app_features"], definition["moment_features"]
        is_current = definition["settings"].keys() <= vars(Settings()).keys()
        if not is_current or features != (list(APP_FEATURES), list(MOMENT_FEATURES)):
            raise OtherFeaturesError
        self.settings = replace(typed_fields(Settings(**definition["settings"])), online=False)
        self.goal, self.seed = typed_fields(Goal(**definition["goal"])), definition["seed"]
        no_trunk: Any = None
        self.policy = _RuntimePolicy(self.settings, self.goal, no_trunk, no_trunk, exported)
        # The runtime applies the last layers too, so the heads pass its outputs through.
        sizes = (exported.description["outputs"][name][-1] for name in Heads._fields)
        self.general = self.target = Heads(*(np.eye(size, dtype=np.float32) for size in sizes))
        self.people, self.period = {}, NEVER
        self.context_names: list[str] = typed(definition["context_features"], list[str])
        self._unknown = Context(np.full(CONTEXTS, -1), np.zeros(len(self.context_names), np.float16))

    def save(self, path: PathLike) -> None:
        raise MdfError("An agent on a converted model cannot be saved. Observe its uses again instead.")
