"""The actor and the critic as Keras models, and their weights as plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdf.deepapp.settings import Settings
from mdf.extras import import_keras

keras: Any = import_keras()


def build(settings: Settings, row_shape: Sequence[int], moment_size: int) -> tuple[Any, Any]:
    """The actor and the critic, each with two hidden ReLU layers.

    The actor gives a logit per candidate. Its sigmoid is the paper's tanh, mapped to [0, 1]. The paper's
    critic also takes actions, and gives the value of each. The shared one gives two logits per candidate, of
    its use and of its part in recall, from which `score_reward` values any action.
    """
    layers = keras.layers

    def network(name: str, first: int, second: int, outputs: int, takes_actions: bool = False) -> Any:
        inputs = [keras.Input(tuple(row_shape), name="rows"), keras.Input((moment_size,), name="moment")]
        hidden = layers.Dense(first, use_bias=False, name="from_rows")(inputs[0])
        hidden += layers.Reshape((1, first))(layers.Dense(first, name="from_moment")(inputs[1]))
        if takes_actions:
            inputs.append(keras.Input((None, settings.candidates), name="actions"))
            hidden += layers.Dense(first, use_bias=False, name="from_actions")(inputs[2])
        hidden = layers.Dense(second, activation="relu", name="second")(layers.ReLU()(hidden))
        start = keras.initializers.RandomUniform(-0.003, 0.003)  # as in DDPG
        return keras.Model(
            inputs, layers.Dense(outputs, kernel_initializer=start, name="head")(hidden), name=name
        )

    shared = settings.is_shared
    return (
        network("actor", settings.actor_first, settings.actor_second, 1 if shared else settings.candidates),
        network("critic", settings.critic_first, settings.critic_second, 2 if shared else 1, not shared),
    )


def as_arrays(model: Any, values: Sequence[Any], scaling: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """A model's variable `values` by name, with its inputs' `scaling` folded into the first layer."""
    named = {
        f"{model.name}.{name}": np.array(value) for name, value in zip(_names(model), values, strict=True)
    }
    for source, mean, scale in zip(("rows", "moment"), scaling[::2], scaling[1::2], strict=True):
        kernel = named[f"{model.name}.from_{source}.kernel"]
        kernel *= scale[:, None]
        named[f"{model.name}.from_moment.bias"] -= mean @ kernel
    return named


def from_arrays(settings: Settings, weights: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
    """The trained actor and critic, which take `States.rows` and `States.moment` as they are."""
    row_size, moment_size = (len(weights[f"actor.from_{source}.kernel"]) for source in ("rows", "moment"))
    models = build(settings, (settings.candidates if settings.is_shared else 1, row_size), moment_size)
    for model in models:
        model.set_weights([weights[f"{model.name}.{name}"] for name in _names(model)])
    return models


def _names(model: Any) -> list[str]:
    return [".".join(variable.path.split("/")[-2:]) for variable in model.trainable_variables]
