"""Which apps a participant opens, and when."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.simulator.lives.calendar import epoch_ms
from mdf.simulator.lives.itinerary import HOLIDAY, HOME, MEETING, SCHOOL, TRAVELLING, WORKPLACE, Itinerary

MORNING_AT_HOME, LATER_AT_HOME, AT_SCHOOL, AT_WORK, OUT, ON_A_JOURNEY, ON_HOLIDAY = range(7)
# Each app's popularity in those seven settings.
APPS = {
    "com.whatsapp": (6, 6, 8, 4, 8, 6, 6),
    "com.instagram.android": (2, 5, 6, 0.5, 4, 3, 5),
    "com.facebook.katana": (2, 4, 1, 1, 2, 2, 2),
    "com.facebook.orca": (0.5, 2, 1, 0.5, 1, 1, 1),
    "org.telegram.messenger": (1, 2, 2, 3, 1, 1, 1),
    "com.android.chrome": (2, 3, 2, 4, 2, 1, 3),
    "com.google.android.youtube": (0.5, 8, 0.3, 0.1, 0.3, 1, 0.5),
    "com.netflix.mediaclient": (0, 5, 0, 0, 0, 0.3, 0.5),
    "com.spotify.music": (1, 1, 0.1, 0.7, 2, 9, 1),
    "com.google.android.gm": (4, 0.5, 0.3, 9, 0.5, 1, 0.3),
    "com.Slack": (0.5, 0.1, 0, 7, 0.1, 0.5, 0),
    "com.google.android.calendar": (2, 0.1, 0.3, 4, 0.1, 0.2, 0),
    "com.dropbox.android": (0, 0.2, 0.5, 2, 0, 0, 0),
    "com.google.android.apps.classroom": (0.5, 0.5, 6, 0, 0.1, 0.1, 0),
    "com.google.android.calculator": (0, 0.3, 4, 0.3, 0.3, 0, 0.1),
    "com.google.android.apps.translate": (0, 0.3, 3, 0.5, 0, 0, 0.5),
    "org.wikipedia": (0, 0.4, 2, 0.4, 0.1, 0, 1.5),
    "com.google.android.apps.maps": (0.3, 0.1, 0, 0.1, 2, 7, 8),
    "com.tranzmate": (1, 0, 0.2, 0.1, 0.3, 5, 1),
    "com.tripadvisor.tripadvisor": (0, 0.1, 0, 0, 2, 0.3, 5),
    "com.booking": (0, 0.2, 0, 0, 0, 0.2, 3),
    "com.google.android.apps.photos": (0.1, 1, 0.3, 0.1, 3, 0.3, 7),
    "com.google.android.deskclock": (8, 0.7, 0, 0, 0, 0, 0.3),
    "com.accuweather.android": (5, 0.2, 0.1, 0.2, 0.2, 0.3, 1.5),
    "com.twitter.android": (3, 1, 0.3, 1.5, 0.5, 2, 0.5),
    "com.amazon.mShop.android.shopping": (0.1, 2, 0.1, 0.3, 0.7, 0.2, 0),
    "com.king.candycrushsaga": (0.2, 2, 1, 0, 0.3, 3, 0.5),
    "com.supercell.clashroyale": (0.3, 3, 2, 0, 0.5, 1, 0.5),
    "com.duolingo": (1.5, 1, 0.1, 0, 0, 1, 0),
    "com.strava": (0.2, 0.2, 0, 0, 4, 0.5, 0.5),
    "com.shazam.android": (0, 0.1, 0, 0, 2, 0.3, 0.3),
    "com.android.vending": (0.2, 0.5, 0.2, 0.1, 0.1, 0.1, 0.1),
    "com.android.settings": (0.4, 0.4, 0.3, 0.3, 0.3, 0.3, 0.4),
}
SESSIONS_PER_HOUR = np.array([4, 2.6, 1.6, 1.4, 2.4, 5, 3])
LONGEST_SESSION = 6  # minutes, with one app in each


@dataclass(frozen=True)
class PhoneUse:
    """One participant's uses of apps."""

    installed: pl.Series  # packages
    minute: np.ndarray  # of each use, ascending
    time: np.ndarray  # epoch ms
    app: np.ndarray  # index into `installed`
    screen: np.ndarray  # for every minute, whether the display is on


def make_usage(rng: np.random.Generator, itinerary: Itinerary) -> PhoneUse:
    """Sessions whose first app follows the setting, and whose later apps often follow the one before."""
    owned = rng.random(len(APPS)) < 0.7
    owned[0] = True
    installed = pl.Series([*np.array(list(APPS))[owned].tolist(), itinerary.person.model.launcher])
    popularity = np.vstack([np.array(list(APPS.values()))[owned], np.ones(len(SESSIONS_PER_HOUR))]).T
    taste = popularity * rng.lognormal(0, 0.7, len(installed)) * rng.lognormal(0, 0.4, popularity.shape)
    cumulative = taste.cumsum(axis=1) / taste.sum(axis=1, keepdims=True)
    successor = rng.choice(len(installed), len(installed), p=taste.sum(axis=0) / taste.sum())

    setting = _settings(itinerary)
    available = itinerary.sensing & ~itinerary.asleep
    rate = (
        SESSIONS_PER_HOUR[setting] / 60 * rng.uniform(0.7, 1.3) * np.where(itinerary.label == MEETING, 0.5, 1)
    )
    minute = np.flatnonzero(available & (rng.random(len(itinerary)) < rate))
    app_in = np.full(len(itinerary), -1)  # the app of each minute, or -1
    for step in range(LONGEST_SESSION):
        app = (rng.random((len(minute), 1)) > cumulative[setting[minute], :-1]).sum(axis=1)
        if step:
            app = np.where(rng.random(len(minute)) < 0.5, successor[app_in[minute - 1]], app)
        app_in[minute] = app
        minute = minute[(rng.random(len(minute)) < 0.6) & (minute + 1 < len(itinerary))] + 1
        minute = minute[available[minute]]
    minute = np.flatnonzero(app_in >= 0)
    time = epoch_ms(minute) + rng.integers(5_000, 40_000, len(minute))
    return PhoneUse(installed, minute, time, app_in[minute], app_in >= 0)


def _settings(itinerary: Itinerary) -> np.ndarray:
    label = itinerary.label
    home, work = label == HOME, (label == WORKPLACE) | (label == MEETING)
    return np.select(
        [
            itinerary.place == TRAVELLING,
            home & (itinerary.hour < 10),
            home,
            label == SCHOOL,
            work,
            label == HOLIDAY,
        ],
        [ON_A_JOURNEY, MORNING_AT_HOME, LATER_AT_HOME, AT_SCHOOL, AT_WORK, ON_HOLIDAY],
        OUT,
    )
