"""The probes of physical sensors: location, and the three logs of statistics that make most of the bytes."""

import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import LinesByFile, log, spell
from mdf.simulator.lives.itinerary import HOME, STILL, TRAVELLING, Itinerary, minutes_since, timestamps
from mdf.simulator.lives.town import degrees

SAMPLES = 200
STATISTICS = 14
GRAVITY = 9.80665
SHAKING = np.array([0.02, 2.2, 6.0, 1.6, 0.6])  # m/s², for each movement
DEEP_SLEEP_AFTER = 15  # idle minutes, after which Android delivers no more samples


JUMP_CHANCE = 0.004
LOST_FIX_CHANCE = 0.006  # for each line, that the receiver gets no new fix for a while


def awake_sensors(itinerary: Itinerary, screen: np.ndarray) -> np.ndarray:
    return minutes_since(screen | (itinerary.movement != STILL) | (itinerary.uptime == 0)) < DEEP_SLEEP_AFTER


def shaking(itinerary: Itinerary, screen: np.ndarray, minutes: np.ndarray) -> np.ndarray:
    return SHAKING[itinerary.movement[minutes]] + 0.3 * screen[minutes]


def sensor_logs(
    rng: np.random.Generator, itinerary: Itinerary, screen: np.ndarray, awake: np.ndarray, minutes: np.ndarray
) -> LinesByFile:
    """The lines of some minutes, so that a long study need not be held at once."""
    model, sampled = itinerary.person.model, np.flatnonzero(awake[minutes])
    now = minutes[sampled]
    shake = shaking(itinerary, screen, now)[:, None]
    tilt = np.where(shake > 0.1, 0.8, 0.02)  # an idle phone lies flat
    up = _unit(rng.normal([0, 0, 1], tilt, (len(now), 3)))
    turn = rng.uniform(-0.55, 0.55, (3, len(now), 3))
    zero = np.zeros((len(now), 3))

    def sensor(mean: np.ndarray, spread: np.ndarray, fitted: bool = True) -> pl.Series | str:
        blank = _no_samples(mean.shape[1])
        if not fitted or not len(now):
            return blank
        text = _text(_statistics(rng, mean, spread * rng.lognormal(0, 0.25, mean.shape)))
        return pl.repeat(blank, len(minutes), eager=True).scatter(sampled, text)

    gyroscope = model.gyroscope
    covered = (itinerary.movement[minutes] != STILL) & ~screen[minutes]
    proximity = pl.Series([_constant(5.0), _constant(0.0)]).gather(covered.astype(int))
    lux = (illuminance(itinerary, minutes) * rng.lognormal(0, 0.5, len(minutes)))[:, None]
    motion = (
        sensor(GRAVITY * up, shake),
        sensor(GRAVITY * up, shake / 4, gyroscope),
        sensor(zero, shake / 5, gyroscope),
        sensor(zero, shake, gyroscope),
        sensor(turn[0], shake / 40, gyroscope),
    )
    position = (
        sensor(turn[1], shake / 40, gyroscope),
        sensor(turn[2], shake / 25),
        sensor(46 * _unit(rng.normal(-up, 0.6)), 0.4 + shake),
        proximity,
    )
    environment = (
        _no_samples(1),
        _text(_statistics(rng, lux, lux / 12)),
        sensor(rng.normal(1012, 0.3, shake.shape), np.array(0.03), model.barometer),
        _no_samples(1),
    )
    return {
        "motion_sensors.csv": log(minutes, timestamps(rng, minutes), *motion),
        "position_sensors.csv": log(minutes, timestamps(rng, minutes), *position),
        "environment_sensors.csv": log(minutes, timestamps(rng, minutes), *environment),
    }


def illuminance(itinerary: Itinerary, minutes: np.ndarray) -> np.ndarray:
    daylight = np.cos((itinerary.hour[minutes] - 13) * np.pi / 13).clip(0)
    return np.select(
        [itinerary.asleep[minutes], itinerary.place[minutes] == TRAVELLING, itinerary.label[minutes] == HOME],
        [1, 10 + 4000 * daylight, 50 + 120 * daylight],
        250 + 200 * daylight,
    )


def _statistics(rng: np.random.Generator, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The 14 statistics of each axis, consistent with each other, drawn without drawing the samples."""
    noise = rng.random((8, *mean.shape)) - 0.5
    mean = mean + deviation * noise[0] / 4
    scores = np.array([-2.7, -0.67, 0, 0.67, 2.7])[:, None, None] * (1 + noise[1:6] / 3) + noise[3] / 5
    # The samples are floats widened to doubles, which is why they print with so many digits.
    low, first, median, third, high = (mean + deviation * scores).astype(np.float32).astype(np.float64)
    variance = deviation**2
    population = variance * (SAMPLES - 1) / SAMPLES
    square = mean**2 + population
    order = (low, high, mean, np.sqrt(square), first, median, third, high)
    moments = (variance, population, noise[6], SAMPLES * square, deviation, 1.5 * noise[7])
    return np.stack([*order, *moments], axis=-1).reshape(len(mean), -1)


def _text(values: np.ndarray) -> pl.Series:
    return spell(values.ravel()).reshape(values.shape).arr.join("\t")


def _no_samples(axes: int) -> str:
    return "\t".join(["-1.0"] * STATISTICS * axes)


def _constant(value: float) -> str:
    """Identical samples have no skewness or kurtosis."""
    return "\t".join(map(str, [*[value] * 8, 0.0, 0.0, "NaN", SAMPLES * value**2, 0.0, "NaN"]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def location_log(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    minutes = itinerary.ticks(5)
    count, times = len(minutes), timestamps(rng, minutes)
    moving = itinerary.place[minutes] == TRAVELLING
    accuracy = rng.lognormal(np.where(moving, 2.1, 2.9), 0.4)
    error = rng.normal(0, accuracy / 1.5, (2, count))  # Android's accuracy is the 68% radius
    # A jump is a fix from a far cell tower. Half of them admit to their error.
    jump = rng.random(count) < JUMP_CHANCE
    error[:, jump] = rng.normal(0, 4000, (2, jump.sum()))
    accuracy[jump & (rng.random(count) < 0.5)] = 1800
    latitude, longitude = degrees(itinerary.east[minutes] + error[0], itinerary.north[minutes] + error[1])
    ahead = np.minimum(minutes + 1, len(itinerary) - 1)
    heading = np.arctan2(*(axis[ahead] - axis[minutes] for axis in (itinerary.east, itinerary.north)))
    fields = (
        latitude.round(7),
        longitude.round(7),
        (itinerary.speed[minutes] * rng.uniform(0.7, 1.3, count)).astype(np.float32),
        accuracy.round(3).astype(np.float32),
        np.where(moving, rng.normal(55, 6, count), 0),
        (np.degrees(heading) % 360).astype(np.float32),
        times - rng.integers(200, 20_000, count),
    )

    stale = itinerary.asleep[minutes] & (rng.random(count) < 0.4)
    for first in np.flatnonzero(rng.random(count) < LOST_FIX_CHANCE):
        stale[first : first + rng.geometric(1 / 10)] = True
    last_known = np.maximum.accumulate(np.where(stale, 0, np.arange(count)))
    return log(minutes, times, *(field[last_known] for field in fields))
