"""A phone's position fixes, with the noise and the false fixes of real ones."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.simulator.lives.calendar import START_MS, epoch_ms, minute_of
from mdf.simulator.lives.itinerary import TRAVELLING, changes
from mdf.simulator.lives.town import degrees
from mdf.simulator.styles.logger import Logger

GPS_ERROR, NETWORK_ERROR = 6, 25  # m, the standard deviation on each axis
TOWER_ACCURACY, TOWER_OFFSET = 120, 2_500  # m
INVALID = -1  # the accuracy by which iOS marks a position


def fixes(logger: Logger, times: np.ndarray, *, has_two_providers: bool = False) -> pl.DataFrame:
    """`time, latitude, longitude, accuracy, provider` at these times, and the false fixes among them."""
    sound = _measured(logger, times, GPS_ERROR, "gps")
    parts = [sound, _replayed(logger, sound), _bounces(logger), _invalid(logger, times)]
    if has_two_providers:
        twins = times[logger.rng.random(len(times)) < 0.5]
        twins += logger.rng.integers(3, 400, len(twins))
        logger.plant("two_providers", twins)
        parts.append(_measured(logger, twins, NETWORK_ERROR, "network"))
    return pl.concat(parts).sort("time", maintain_order=True)


def _rows(times: np.ndarray, position: np.ndarray, accuracy: float, provider: str) -> pl.DataFrame:
    latitude, longitude = degrees(*position)
    rows = pl.DataFrame({"time": times, "latitude": latitude.round(7), "longitude": longitude.round(7)})
    return rows.with_columns(accuracy=float(accuracy), provider=pl.lit(provider))


def _measured(logger: Logger, times: np.ndarray, error: float, provider: str) -> pl.DataFrame:
    """A receiver's error drifts over a minute or so. Its stated accuracy is the 68% radius."""
    minute, drift = (times - START_MS) / MINUTE_MS, logger.rng.normal(0, error, (2, len(logger.itinerary)))
    errors = np.array([np.interp(minute, np.arange(len(axis)), axis) for axis in drift])
    return _rows(times, logger.life.position_at(times) + errors, 1.5 * error, provider)


def _after_arrival(logger: Logger, minutes: int) -> tuple[np.ndarray, np.ndarray]:
    """For journeys after which the phone goes on sensing for some `minutes`: the start, and the time then."""
    itinerary = logger.itinerary
    is_away = itinerary.place == TRAVELLING
    edges = np.flatnonzero(changes(is_away))[1:]
    left, later = edges[:-1:2], edges[1::2] + minutes
    left, later = left[later < len(itinerary)], later[later < len(itinerary)]
    is_sensed = itinerary.sensing[later] & (itinerary.uptime[later] > later - left + 15)
    return epoch_ms(left[is_sensed]), epoch_ms(later[is_sensed]) + 30 * SECOND_MS


def _replayed(logger: Logger, sound: pl.DataFrame) -> pl.DataFrame:
    """After some journeys, the last fix from before them comes again, under a new time."""
    left, later = _after_arrival(logger, 2)
    chosen = logger.pick_evenly(len(left), 3)
    cached = sound[np.searchsorted(sound["time"].to_numpy(), left[chosen]) - 1]
    logger.plant("replayed_fix", later[chosen])
    return cached.with_columns(time=later[chosen])


def _bounces(logger: Logger) -> pl.DataFrame:
    """During some stays, a fix at a far cell tower that claims to be usable. The next one is right again."""
    times = _after_arrival(logger, 20)[1]
    times = times[logger.pick_evenly(len(times), 3)]
    logger.plant("tower_bounce", times)
    tower = logger.life.position_at(times) + TOWER_OFFSET / np.sqrt(2)
    back = _measured(logger, times + 20 * SECOND_MS, NETWORK_ERROR, "network")
    return pl.concat([_rows(times, tower, TOWER_ACCURACY, "network"), back])


def _invalid(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    """Three fixes in a row at a wrong spot, which only their accuracy gives away."""
    first = times[logger.pick_evenly(len(times), max(len(times) // (logger.itinerary.day[-1] + 1), 1))]
    times = (first[:, None] + np.array([1, 2, 3]) * 4 * SECOND_MS + 1).ravel()
    times = times[np.isin(minute_of(times), np.flatnonzero(logger.itinerary.sensing))]
    logger.plant("invalid_fix", times)
    return _rows(times, logger.life.position_at(times) + 300, INVALID, "gps")
