"""Places as a model may know them: fitted on the past, and applied to each later fix as it comes."""

import io
import json
import zipfile
from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.files import PathLike, replacing
from mdf.places.cleaning import STALE
from mdf.places.frames import typed
from mdf.places.pois import Pois, shares
from mdf.places.settings import ASSUMED_ACCURACY, PLACE_RADIUS, Settings
from mdf.places.sphere import EARTH_RADIUS, distance, in_space, is_on_earth
from mdf.schema import TABLES
from mdf.schema.places import POI_COLUMNS

if TYPE_CHECKING:
    from mdf.places.past import CutOff

FORMAT_VERSION = 1
ASSIGNED = pl.Schema(
    {"place": pl.Int64, "at_home": pl.Boolean, "at_work": pl.Boolean, "distance_from_home": pl.Float64}
    | {"type": pl.String, "pois": pl.Int64}
    | dict.fromkeys(POI_COLUMNS, pl.Float32)
)
_PLACES = ["participant", "place", "latitude", "longitude"]
_HOMES = ["participant", "kind", "latitude", "longitude"]
_GRID = 5000  # cells per degree, about 20 m: fixes in one cell share their surroundings


class PlaceModel:
    """Each participant's `places`, their latest `homes` (kind home or work), and the `pois`.

    It holds coordinates, so a saved one is as sensitive as the study.
    """

    def __init__(
        self, places: pl.DataFrame, homes: pl.DataFrame, pois: pl.DataFrame, settings: Settings | None = None
    ) -> None:
        self.places, self.homes = places.select(_PLACES), homes.select(_HOMES)
        self.pois, self.settings = pois, settings or Settings()

    @classmethod
    def fit(
        cls,
        source: Any,
        before: "CutOff" = None,
        *,
        participants: Collection[str] | None = None,
        pois: Any = None,
        timezone: str | None = None,
    ) -> "PlaceModel":
        """Learn from a study, or a frame of fixes, using only what was logged `before` a cut-off.

        `before` is one instant, a mapping from participant to instant, or a frame of those two columns.
        Whoever it leaves out is not fitted. A study lends its POIs, known homes, thresholds and time zones.
        A frame's zones are `timezone`, or inferred.
        """
        from mdf.places.past import past_of
        from mdf.places.poi_files import read_pois

        surveys, settings, kept = past_of(source, before, participants, timezone)
        places, homes = [TABLES["places"].empty().select(_PLACES)], [TABLES["homes"].empty().select(_HOMES)]
        for found in surveys:
            latest = found.homes.unique(["participant", "kind"], keep="last", maintain_order=True)
            places.append(found.places.select(_PLACES))
            homes.append(latest.drop_nulls("latitude").select(_HOMES))
        return cls(pl.concat(places), pl.concat(homes), kept if pois is None else read_pois(pois), settings)

    def assign(self, fixes: Any) -> pl.DataFrame:
        """One row per row of `fixes` (participant, latitude, longitude), in order, from that row alone.

        The columns are `place`, `at_home`, `at_work`, `distance_from_home` (m), `type`, `pois` and DeepAPP's
        `poi_*` shares. All are null for a fix that is missing, at (0, 0), too inaccurate by `accuracy`, or
        stale by `time` and `fix_time`. Otherwise null means a new place, no home or work, or no POI coverage.
        """
        frame = typed(fixes, ("participant", "latitude", "longitude"))
        lat, lon = (frame[axis].cast(pl.Float64).to_numpy() for axis in ("latitude", "longitude"))
        accuracy = (
            frame["accuracy"].cast(pl.Float64).to_numpy()
            if "accuracy" in frame.columns
            else np.zeros(len(lat))
        )
        if {"time", "fix_time"} <= set(frame.columns) and frame["fix_time"].count():
            logged, taken = (frame[name].dt.epoch("ms") for name in ("time", "fix_time"))
            accuracy = np.where(((taken > 0) & (logged - taken > STALE)).fill_null(False), np.inf, accuracy)
        owner = (
            frame["participant"]
            .cast(pl.String)
            .replace_strict(self._codes, default=-1, return_dtype=pl.Int64)
        )
        values, kinds, spot = self._locate(owner.fill_null(-1).to_numpy(), lat, lon, accuracy)
        columns = {name: pl.Series(column, nan_to_null=True) for name, column in values.items()}
        columns["type"] = pl.Series(kinds, dtype=pl.String).gather(spot)
        return pl.DataFrame([columns[name].cast(kind).alias(name) for name, kind in ASSIGNED.items()])

    def assign_one(
        self, participant: str, latitude: float, longitude: float, accuracy: float | None = None
    ) -> dict[str, Any]:
        """The row that `assign` gives for one live fix."""
        position = np.array([[latitude], [longitude], [accuracy]], dtype=np.float64)
        values, kinds, spot = self._locate(np.array([self._codes.get(participant, -1)]), *position)
        row = {
            name: None if np.isnan(column[0]) else _PYTHON[name](column[0]) for name, column in values.items()
        }
        return {name: row.get(name) for name in ASSIGNED} | {"type": kinds[spot[0]]}

    def only(self, participants: Collection[str]) -> "PlaceModel":
        """The model without anyone else's places, as for a phone or after a withdrawal."""
        theirs = pl.col("participant").is_in(
            [participants] if isinstance(participants, str) else [*participants]
        )
        return PlaceModel(self.places.filter(theirs), self.homes.filter(theirs), self.pois, self.settings)

    def to_bytes(self) -> bytes:
        """A zip of one JSON file and three Parquet files."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            header = {"format_version": FORMAT_VERSION, "settings": asdict(self.settings)}
            archive.writestr(zipfile.ZipInfo("places.json"), json.dumps(header))
            for name in ("places", "homes", "pois"):
                getattr(self, name).write_parquet(table := io.BytesIO())
                archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), table.getvalue())
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "This") -> "PlaceModel":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                header = json.loads(archive.read("places.json"))
                if header["format_version"] > FORMAT_VERSION:
                    raise MdfError(f"{name} is a place model of a newer format. Upgrade mdf.")
                places, homes, pois = (
                    pl.read_parquet(archive.read(f"{t}.parquet")) for t in ("places", "homes", "pois")
                )
            return cls(places, homes, pois, Settings(**header["settings"]))
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError, pl.exceptions.PolarsError) as error:
            raise MdfError(f"{name} is not a place model, or is damaged. Fit and save it again.") from error

    def save(self, path: PathLike) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: PathLike) -> "PlaceModel":
        return cls.from_bytes(Path(path).read_bytes(), str(path))

    def _locate(
        self, owner: np.ndarray, lat: np.ndarray, lon: np.ndarray, accuracy: np.ndarray
    ) -> tuple[dict[str, np.ndarray], list[str | None], np.ndarray]:
        """The numeric columns, with NaN for null; the types of the distinct spots; and each fix's spot."""
        is_sound = is_on_earth(lat, lon) & ~(accuracy > self.settings.max_accuracy)
        lat, lon, owner = (
            np.where(is_sound, lat, 0),
            np.where(is_sound, lon, 0),
            np.where(is_sound, owner, -1),
        )
        reach = self.settings.radius or PLACE_RADIUS + np.where(accuracy > 0, accuracy, ASSUMED_ACCURACY)
        tree, known = self._index
        away, nearest = tree.query(_apart(owner, lat, lon), distance_upper_bound=EARTH_RADIUS / 100)
        place, place_lat, place_lon = known[np.where(away <= reach, nearest, -1)].T
        values = {"place": place}
        for kind, positions in self._anchors.items():
            metres = distance(lat, lon, *positions[owner].T)
            values[f"at_{kind}"] = np.where(np.isnan(metres), np.nan, metres <= reach)
            values.setdefault("distance_from_home", metres)

        cell = (np.round(lat * _GRID) + 1j * np.round(lon * _GRID)) / _GRID
        spots, inverse = np.unique(
            np.where(np.isnan(place), cell, place_lat + 1j * place_lon), return_inverse=True
        )
        kinds, counts = self._surroundings.around(spots.real, spots.imag)
        spot = np.where(is_sound, inverse, len(spots))
        counts = np.vstack([counts, np.full(len(POI_COLUMNS), np.nan)])
        values["pois"] = counts.sum(axis=1)[spot]
        values |= {name: share[spot] for name, share in zip(POI_COLUMNS, shares(counts).T, strict=True)}
        return values, [*kinds, None], spot

    @cached_property
    def _codes(self) -> dict[str, int]:
        names = sorted({*self.places["participant"], *self.homes["participant"]})
        return {name: code for code, name in enumerate(names)}

    @cached_property
    def _index(self) -> tuple[Any, np.ndarray]:
        """A tree of everyone's places, and their (place, latitude, longitude) with a last row of NaN."""
        from scipy.spatial import cKDTree

        owner = np.array([self._codes[name] for name in self.places["participant"]])
        known = self.places.drop("participant").cast(pl.Float64).to_numpy()
        return cKDTree(_apart(owner, known[:, 1], known[:, 2])), np.vstack([known, np.full(3, np.nan)])

    @cached_property
    def _anchors(self) -> dict[str, np.ndarray]:
        """Per kind, each participant's position, with a last row of NaN for strangers."""
        anchors = {kind: np.full((len(self._codes) + 1, 2), np.nan) for kind in ("home", "work")}
        for participant, kind, *position in self.homes.iter_rows():
            anchors[kind][self._codes[participant]] = position
        return anchors

    @cached_property
    def _surroundings(self) -> Pois:
        return Pois(self.pois)


_PYTHON = ASSIGNED.to_python()


def _apart(owner: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Points in space, with a fourth axis that keeps participants from being each other's neighbours."""
    return np.column_stack([in_space(lat, lon), owner * EARTH_RADIUS])
