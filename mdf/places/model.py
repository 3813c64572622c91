"""Places as a model may know them: fitted on the past, and applied to each later fix as it comes."""

import io
import json
import math
import zipfile
from collections.abc import Collection
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, replacing
from mdf.places.cleaning import STALE
from mdf.places.frames import typed
from mdf.places.locating import MEASURES, NOWHERE, Atlas, locate
from mdf.places.pois import Pois
from mdf.places.settings import Settings
from mdf.schema import TABLES
from mdf.schema.places import POI_COLUMNS

if TYPE_CHECKING:
    from mdf.places.past import CutOff

FORMAT_VERSION = 1
_SURROUNDINGS = pl.Schema({"type": pl.String, "pois": pl.Int64} | dict.fromkeys(POI_COLUMNS, pl.Float32))
ASSIGNED = pl.Schema(
    {"place": pl.Int64, "at_home": pl.Boolean, "at_work": pl.Boolean, "distance_from_home": pl.Float64}
    | _SURROUNDINGS
)
_PYTHON = ASSIGNED.to_python()
_PLACES = ["participant", "place", "latitude", "longitude"]
_HOMES = ["participant", "kind", "latitude", "longitude"]
_TABLES = ("places", "homes", "pois")
_PIECE = 250_000  # fixes at a time


class PlaceModel:
    """Each participant's `places`, their latest `homes` (kind home or work), and the `pois`.

    It holds coordinates, so a saved one is as sensitive as the study.
    """

    def __init__(
        self, places: pl.DataFrame, homes: pl.DataFrame, pois: pl.DataFrame, settings: Settings | None = None
    ) -> None:
        self.places, self.homes = places.select(_PLACES), homes.select(_HOMES)
        self.pois, self.settings = pois, settings or Settings()
        self._surroundings = Pois(pois)
        self._around_places: dict[int, dict[str, Any]] = {}

    @classmethod
    def empty(cls) -> "PlaceModel":
        """Knows nobody's places, and no POIs."""
        return cls(TABLES["places"].empty(), TABLES["homes"].empty(), TABLES["pois"].empty())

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
        rows = pl.concat(map(self._located, frame.iter_slices(_PIECE) if frame.height else [frame]))
        spot = rows.drop_in_place("spot")
        if self.pois.is_empty():
            return rows.hstack(pl.DataFrame(schema=_SURROUNDINGS).clear(rows.height))
        spots = spot.unique().drop_nulls().sort().to_numpy()
        which = pl.Series(np.searchsorted(spots, spot.fill_null(0).to_numpy())).set(spot.is_null(), None)
        return rows.hstack(self._around(spots)[which])

    def assign_one(
        self, participant: str, latitude: float, longitude: float, accuracy: float | None = None
    ) -> dict[str, Any]:
        """The row that `assign` gives for one live fix."""
        position = np.array([[latitude], [longitude], [accuracy]], dtype=np.float64)
        measures, spots = self._locate(np.array([self._codes.get(participant, -1)]), position)
        row = dict.fromkeys(_PYTHON)
        for name, value in zip(MEASURES, measures[:, 0].tolist(), strict=True):
            row[name] = None if math.isnan(value) else _PYTHON[name](value)
        if (spot := spots.item()) == NOWHERE or self.pois.is_empty():
            return row
        around = self._around_places.get(spot) or self._around(spots).row(0, named=True)
        if row["place"] is not None:
            self._around_places[spot] = around
        return row | around

    def only(self, participants: Collection[str]) -> "PlaceModel":
        """The model without anyone else's places, as for a phone or after a withdrawal."""
        theirs = pl.col("participant").is_in(
            [participants] if isinstance(participants, str) else [*participants]
        )
        return self.with_places(self.places.filter(theirs), self.homes.filter(theirs))

    def with_places(self, places: pl.DataFrame, homes: pl.DataFrame) -> "PlaceModel":
        """A model of other `places` and `homes`, which shares this one's POIs and their index."""
        model = PlaceModel(places, homes, self.pois, self.settings)
        model._surroundings = self._surroundings
        return model

    def prepare(self) -> None:
        """Build the indexes now, and not on the first live fix."""
        self.assign_one("", 1, 1)

    def to_bytes(self) -> bytes:
        """A zip of one JSON file and three Parquet files."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            header = {"format_version": FORMAT_VERSION, "settings": asdict(self.settings)}
            archive.writestr(zipfile.ZipInfo("places.json"), json.dumps(header))
            for name in _TABLES:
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
                places, homes, pois = (_read_table(archive.read(f"{t}.parquet")) for t in _TABLES)
            model = cls(places, homes, pois, Settings(**header["settings"]))
            model.prepare()
            return model
        except MdfError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:  # zip, JSON and Parquet share no base
            raise MdfError(f"{name} is not a place model, or is damaged. Fit and save it again.") from error

    def save(self, path: PathLike) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: PathLike) -> "PlaceModel":
        return cls.from_bytes(Path(path).read_bytes(), str(path))

    def _located(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The MEASURES and the `spot` of each fix."""
        accuracy = pl.col("accuracy") if "accuracy" in frame.columns else pl.lit(0)
        if {"time", "fix_time"} <= set(frame.columns) and frame["fix_time"].count():
            logged, taken = (pl.col(name).dt.epoch("ms") for name in ("time", "fix_time"))
            accuracy = pl.when(taken > 0, logged - taken > STALE).then(math.inf).otherwise(accuracy)
        position = frame.select("latitude", "longitude", accuracy=accuracy).cast(pl.Float64)
        runs = frame["participant"].cast(pl.String).rle().struct.unnest()
        owners = runs["value"].replace_strict(self._codes, default=-1, return_dtype=pl.Int64).fill_null(-1)
        measures, spots = self._locate(
            owners.to_numpy().repeat(runs["len"].to_numpy()), np.array([c.to_numpy() for c in position])
        )
        rows = pl.DataFrame(dict(zip(MEASURES, measures, strict=True)), nan_to_null=True)
        return rows.cast({name: ASSIGNED[name] for name in MEASURES}).with_columns(
            spot=pl.Series(spots).replace(NOWHERE, None)
        )

    def _locate(self, owner: np.ndarray, fixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        limits = float(self.settings.radius or 0), float(self.settings.max_accuracy)
        return locate(self._atlas, *limits, owner, fixes)

    def _around(self, spots: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(self._surroundings.describe(*self._atlas.positions(spots)))

    @cached_property
    def _codes(self) -> dict[str, int]:
        names = sorted({*self.places["participant"], *self.homes["participant"]})
        return {name: code for code, name in enumerate(names)}

    @cached_property
    def _atlas(self) -> Atlas:
        places = self.places.sort("participant", "latitude", "place")
        owner = [self._codes[name] for name in places["participant"]]
        anchors = np.full((len(self._codes), 2, 2), np.nan)
        for participant, kind, *position in self.homes.iter_rows():
            anchors[self._codes[participant], ("home", "work").index(kind)] = position
        columns = (column.to_numpy(writable=True) for column in places.drop("participant").cast(pl.Float64))
        return Atlas._make((np.searchsorted(owner, np.arange(len(self._codes) + 1)), *columns, anchors))


def _read_table(content: bytes) -> pl.DataFrame:
    from pyarrow import parquet  # on some damaged files polars aborts the process, where pyarrow raises

    table = parquet.ParquetFile(io.BytesIO(content)).read(use_threads=False)
    table.validate(full=True)
    return pl.DataFrame(table)
