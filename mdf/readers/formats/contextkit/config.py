"""The app's JSON configuration, which names each probe's log."""

import json
from collections.abc import Mapping
from pathlib import Path

from mdf._utils.errors import MdfError
from mdf.readers.formats.contextkit.probes import PROBES, Probe
from mdf.readers.uploads import base_name

_BY_NAME = {probe.name.lower(): probe for probe in PROBES}
_BY_USUAL_FILE = {probe.file: probe for probe in PROBES}


def read_config(path: Path) -> dict[str, str]:
    """Log file name -> probe name. Probes that mdf does not know are left out, so their logs are reported."""
    try:
        listed = json.loads(path.read_bytes())["probes"]
        pairs = [_log_of(path, n, probe) for n, probe in enumerate(listed, 1) if "logFile" in probe]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise MdfError(
            f"{path} is not a ContextKit configuration{where}. It should look like "
            '{"probes": [{"name": "BatteryProbe", "logFile": "battery.csv"}]}.'
        ) from error
    files: dict[str, str] = {}
    for file, name in pairs:
        if name in _BY_NAME and files.setdefault(file, _BY_NAME[name].name) != _BY_NAME[name].name:
            raise MdfError(f"{path} gives two probes the log {file!r}, so its lines cannot be told apart.")
    if not files:
        raise MdfError(f"{path} names no probe that mdf knows, such as BatteryProbe, with a logFile.")
    return files


def _log_of(path: Path, number: int, probe: Mapping[str, object]) -> tuple[str, str]:
    """A probe's log file and its short name, in lower case."""
    name, file = probe.get("name"), probe["logFile"]
    if not (isinstance(name, str) and isinstance(file, str)):
        raise MdfError(f'Probe {number} in {path} needs a "name" and a "logFile", each as text in quotes.')
    return base_name(file.strip()).lower(), name.strip().lower().rpartition(".")[2].removesuffix("probe")


def probes_by_file(configured: Mapping[str, str]) -> dict[str, Probe]:
    """The probe behind each lower-case file name: MDF's names, overlaid with the `configured` ones."""
    return _BY_USUAL_FILE | {file: _BY_NAME[name.lower()] for file, name in configured.items()}
