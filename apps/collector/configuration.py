"""The configuration that makes phones with ContextKit 1.0.1 log what mdf reads, and send it here."""

import re
from typing import Any

from mdf import MdfError
from mdf.support import contextkit_probes

TOKEN_PLACEHOLDER, WEATHER_PLACEHOLDER = "YOUR_MDF_TOKEN", "YOUR_OPENWEATHER_KEY"
CELSIUS = 2  # with any other unit, the weather is logged in Kelvin or Fahrenheit
ADVICE = f"""\
This is for ContextKit-Android 1.0.1. Before you build the app:
- In CKSetup.java, set PROBES_PKG to "it.cnr.iit.ck.probes", or no probe loads.
- Put your MDF_TOKEN in place of {TOKEN_PLACEHOLDER}.
- Put an OpenWeather key in place of {WEATHER_PLACEHOLDER}, or delete WeatherProbe.
  It sends the phone's position to OpenWeather, unencrypted until you patch WeatherController.java.
docs/collector.md has the other patches, and what the app's manifest needs."""


def configuration(url: str) -> dict[str, Any]:
    """All 22 probes, at the MDF study's rates, for a collector whose public address is `url`."""
    if not re.fullmatch(r'(?i)https?://[^\s/?#"][^\s?#"]*', url):
        raise MdfError(f"A phone cannot upload to {url!r}. Give --url as in https://study.example.org.")
    return {
        # The app uploads and deletes all that is in this folder of the shared storage, whoever put it there.
        "logPath": "mdf-contextkit",
        "remoteLoggerDest": f"{url.rstrip('/')}/upload/{TOKEN_PLACEHOLDER}",
        "zipperInterval": 10,  # minutes; the wait starts again whenever Android restarts the service
        "maxLogSizeMb": 1,  # less than this stays on the phone
        "probes": [
            {"name": f"{probe.name}Probe", "logFile": probe.file} | _settings(probe.name, probe.seconds)
            for probe in contextkit_probes()
        ],
    }


def _settings(probe: str, seconds: int | None) -> dict[str, Any]:
    if not seconds:
        return {}
    match probe:
        case "ActivityRecognition":
            return {"updateInterval": seconds}
        case "RunningApplications":  # each line covers the time since the last
            return {"interval": seconds, "lastNMinutes": seconds // 60}
        case "Weather":
            return {"interval": seconds, "appId": WEATHER_PLACEHOLDER, "unit": CELSIUS}
    return {"interval": seconds}
