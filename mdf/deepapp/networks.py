"""The actor and the critic as Keras models, and their weights as plain arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mdf._utils.extras import import_keras
from mdf.deepapp.settings import Settings

keras: Any = import_keras()

FEWEST_DRAWS = 2**16


def build(settings: Settings, row_shape: Sequence[int], moment_size: int) -> tuple[Any, Any]:
    """The actor and the critic, each with two hidden ReLU layers.

    The actor gives a logit per candidate. Its sigmoid is the paper's tanh, mapped to [0, 1]. The paper's
    critic also takes actions, and gives the value of each. The shared one gives two logits per candidate, of
    its use and of its part in recall, from which `score_reward` values any action.
    """
    layers = keras.layers

    def dense(name: str, units: int, limit: float = 0, *, has_bias: bool = True) -> Any:
        return layers.Dense(units, use_bias=has_bias, kernel_initializer=_uniform(limit), name=name)

    def network(name: str, first: int, second: int, outputs: int, takes_actions: bool = False) -> Any:
        inputs = [keras.Input(tuple(row_shape), name="rows"), keras.Input((moment_size,), name="moment")]
        hidden = dense("from_rows", first, has_bias=False)(inputs[0])
        hidden += layers.Reshape((1, first))(dense("from_moment", first)(inputs[1]))
        if takes_actions:
            inputs.append(keras.Input((None, settings.candidates), name="actions"))
            hidden += dense("from_actions", first, has_bias=False)(inputs[2])
        hidden = layers.ReLU()(dense("second", second)(layers.ReLU()(hidden)))
        return keras.Model(inputs, dense("head", outputs, 0.003)(hidden), name=name)  # as in DDPG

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


def _uniform(limit: float) -> Callable[..., np.ndarray]:
    """An initialiser between -`limit` and `limit`, or for 0 within Glorot's limit.

    JAX compiles its generator anew for each shape, which takes longer than training on a small study.
    """
    seed = keras.initializers.RandomUniform().seed

    def draw(shape: tuple[int, int], dtype: str) -> np.ndarray:
        size, bound = math.prod(shape), limit or math.sqrt(6 / sum(shape))
        draws = keras.random.uniform((max(size, FEWEST_DRAWS),), -bound, bound, dtype, seed)
        return keras.ops.convert_to_numpy(draws)[:size].reshape(shape)

    return draw


def _names(model: Any) -> list[str]:
    return [".".join(variable.path.split("/")[-2:]) for variable in model.trainable_variables]
