"""Offline training of the general agent (section 3.4.1): Keras models, stepped many times per call by JAX."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mdf._utils.errors import MdfError
from mdf._utils.extras import require
from mdf._utils.files import replacing
from mdf._utils.progress import progress
from mdf.deepapp.buffer import Buffer, Transitions
from mdf.deepapp.networks import as_arrays, build, keras
from mdf.deepapp.preconditioning import preconditioners
from mdf.deepapp.rewards import Goal, earned, score_reward
from mdf.deepapp.settings import Settings

jax: Any = require("jax", "keras")
jnp = jax.numpy

ROUND = 50  # steps per compiled call
FEWEST_ROUNDS = 8  # in which the target networks catch up
CHECKPOINT_ROUNDS = 10
CALIBRATE_AT = 0.6  # of the steps; the validation days join the training from then on
_UNREADABLE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)  # a checkpoint to do without

Weights = dict[str, np.ndarray]


def train(
    buffer: Buffer,
    settings: Settings,
    goal: Goal,
    seed: int,
    calibrate: Callable[[Weights, Goal], float] | None = None,
    checkpoints: Path | None = None,
) -> tuple[Weights, Goal]:
    """The target networks' weights, and the goal with the threshold that `calibrate` chose on the way.

    A run that finds a checkpoint of the same data, settings and seed goes on from it, to the same result.
    """
    if keras.backend.backend() != "jax":
        raise MdfError("DeepAPP trains on Keras's JAX backend only. Set KERAS_BACKEND=jax.")
    shapes = buffer.stored.rows.shape[1:], buffer.stored.moment.shape[1]
    models, state, run_round = _learner(settings, goal.assumes_use, *shapes, seed)
    scaling = buffer.scaling(settings)
    rounds = -(-settings.steps // ROUND)
    if settings.passes:
        rounds = min(rounds, max(settings.passes * len(buffer) // (settings.batch * ROUND), FEWEST_ROUNDS))
    steps, calibration = min(settings.steps, rounds * ROUND), int(rounds * CALIBRATE_AT)

    def weights() -> Weights:
        actor, critic = (as_arrays(*pair, scaling) for pair in zip(models, state["target"], strict=True))
        both = actor | critic
        with threadpool_limits(1, "blas"):  # or the sums would differ with the number of cores
            return both | (preconditioners(both, buffer.sample) if settings.is_shared else {})

    done = 0
    checkpoint = checkpoints and checkpoints / f"{_fingerprint(buffer, settings, goal, seed)}.npz"
    if checkpoint:
        with suppress(*_UNREADABLE), np.load(checkpoint) as saved:
            leaves, layout = jax.tree.flatten(state)
            resumed = layout.unflatten([saved[f"arr_{number}"] for number in range(len(leaves))])
            threshold, done = float(saved["threshold"]), int(saved["done"])
            state, goal = resumed, replace(goal, threshold=threshold)

    with progress("Training DeepAPP", rounds) as advance:
        advance(done)
        for number in range(done, rounds):
            if calibrate and number == calibration:
                goal = replace(goal, threshold=calibrate(weights(), goal))
            random = np.random.default_rng([seed, number])
            drawn = buffer.draw(
                (ROUND, settings.batch), random, held_out=not calibrate or number >= calibration
            )
            step = number * ROUND + np.arange(ROUND)
            pace = (step < steps) * ((1 + np.cos(np.pi * step / steps)) / 2 if settings.anneal else 1.0)
            noise = settings.exploration * 0.5 ** (step / settings.exploration_half_life)
            batches = buffer.at(drawn), buffer.at(drawn + 1) if settings.discount else None
            schedule = pace, noise, random.integers(2**31, size=ROUND)
            state = jax.block_until_ready(run_round(state, scaling, goal.threshold, (*batches, *schedule)))
            if checkpoint and (number + 1) % CHECKPOINT_ROUNDS == 0:
                checkpoint.parent.mkdir(parents=True, exist_ok=True)
                with replacing(checkpoint) as scratch, scratch.open("wb") as file:
                    np.savez(file, *jax.tree.leaves(state), done=number + 1, threshold=goal.threshold)
            advance(1)
    trained = weights()
    if not all(np.isfinite(array).all() for array in trained.values()):
        raise MdfError("DeepAPP's training diverged. Lower actor_rate and critic_rate.")
    return trained, goal


@lru_cache(maxsize=4)
def _learner(
    settings: Settings, assumes_use: bool, row_shape: tuple[int, ...], moment_size: int, seed: int
) -> tuple[tuple[Any, Any], dict[str, Any], Callable[..., Any]]:
    """The models, their first state, and the compiled round of steps."""
    keras.utils.set_random_seed(seed)
    actor, critic = models = build(settings, row_shape, moment_size)
    optimizers = [keras.optimizers.Adam(rate) for rate in (settings.actor_rate, settings.critic_rate)]
    for model, optimizer in zip(models, optimizers, strict=True):
        optimizer.build(model.trainable_variables)
    main = [[variable.value for variable in model.trainable_variables] for model in models]
    moments = [[variable.value for variable in optimizer.variables] for optimizer in optimizers]

    def run(model: Any, weights: Any, batch: Transitions, *actions: Any) -> Any:
        return model.stateless_call(weights, [], [batch.rows, batch.moment, *actions])[0]

    def logits_of(weights: Any, batch: Transitions) -> Any:
        return run(actor, weights, batch).reshape(batch.allowed.shape)

    def cross_entropy(logits: Any, truth: Any, batch: Transitions) -> Any:
        return ((jax.nn.softplus(logits) - truth * logits) * batch.allowed).sum(-1)

    def loss(
        main: Any,
        target: Any,
        threshold: Any,
        batch: Transitions,
        following: Transitions,
        noise: Any,
        key: Any,
    ) -> Any:
        frozen = jax.lax.stop_gradient
        logits = logits_of(main[0], batch)
        proto = jax.nn.sigmoid(logits) * batch.allowed
        if settings.is_shared:
            # Fitting each app's terms of the reward fits the value of every action at once.
            terms = run(critic, main[1], batch)
            critic_loss = cross_entropy(terms[..., 0], batch.used, batch)
            if assumes_use:  # no other reward has a term for recall
                critic_loss += cross_entropy(terms[..., 1], batch.used / batch.size.clip(1)[:, None], batch)
            expected = jax.nn.sigmoid(frozen(terms))
            value = score_reward(proto, expected[..., 0], expected[..., 1], assumes_use, threshold)
        else:
            tried = _tried_actions(frozen(proto), batch, settings.actions, noise, key)
            outcome = batch.used[:, None], batch.size[:, None]
            aim = earned(settings.reward, tried, *outcome, assumes_use, threshold)
            if settings.discount:  # equation 6
                later = jax.nn.sigmoid(logits_of(target[0], following)) * following.allowed
                aim += settings.discount * run(critic, target[1], following, later[:, None])[..., 0]
            critic_loss = ((aim - run(critic, main[1], batch, tried)[..., 0]) ** 2).mean(-1)  # equation 5
            value = run(critic, frozen(main[1]), batch, proto[:, None])[:, 0, 0]
        actor_loss = settings.imitation * cross_entropy(logits, batch.used, batch) - settings.policy * value
        penalty = sum((array**2).sum() for array in jax.tree.leaves(main) if array.ndim == 2)
        return ((critic_loss + actor_loss) * batch.weight).mean() + settings.l2 * penalty

    @jax.jit
    def run_round(state: Any, scaling: Any, threshold: Any, inputs: Any) -> Any:
        def scaled(batch: Transitions) -> Transitions:
            rows, moment = (batch.rows - scaling[0]) * scaling[1], (batch.moment - scaling[2]) * scaling[3]
            return batch._replace(rows=rows, moment=moment, used=batch.used.astype(jnp.float32))

        def step(state: Any, inputs: Any) -> Any:
            batch, following, pace, noise, number = inputs
            batches = scaled(batch), following and scaled(following)
            gradients = jax.grad(loss)(
                state["main"], state["target"], threshold, *batches, noise, jax.random.key(number)
            )
            steps = zip(optimizers, state["moments"], gradients, state["main"], strict=True)
            stepped, moments = zip(
                *(optimizer.stateless_apply(*rest) for optimizer, *rest in steps), strict=True
            )
            main = _towards(state["main"], list(stepped), pace)
            target = _towards(state["target"], main, settings.tau)  # equation 9
            return {"main": main, "target": target, "moments": list(moments)}, None

        return jax.lax.scan(step, state, inputs)[0]

    return models, {"main": main, "target": main, "moments": moments}, run_round


def _tried_actions(proto: Any, batch: Transitions, count: int, noise: Any, key: Any) -> Any:
    """The right set, the empty one, and sets around the actor's with exploration noise and about one flip."""
    noise_key, flip_key = jax.random.split(key)
    shape = (len(proto), count, proto.shape[1])
    near = proto[:, None] + noise * jax.random.uniform(noise_key, shape) > 0.5
    chance = 0.5 / (1 + jnp.arange(shape[2])) ** 1.5  # the likeliest apps flip most
    flips = jax.random.uniform(flip_key, shape) < chance
    known = jnp.stack([batch.used, jnp.zeros_like(batch.used)], axis=1)
    return jnp.concatenate([known, near ^ flips], axis=1) * batch.allowed[:, None]


def _towards(start: Any, end: Any, share: Any) -> Any:
    return jax.tree.map(lambda old, new: old + share * (new - old), start, end)


def _fingerprint(buffer: Buffer, settings: Settings, goal: Goal, seed: int) -> str:
    digest = hashlib.sha256(repr((settings, goal, seed)).encode())
    for column in buffer.stored:
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:16]
