"""Placing a column's wall-clock times in a zone, across its clock changes."""

import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.schema import TIME
from mdf.study.clock import instant

_WALL = pl.col("wall")
_STEPS_BACK = (_WALL.shift() > _WALL).fill_null(False)


class WallClock:
    """In the hour that comes twice, a person's times are the second round from where they step back,
    provided that their other lines are in order. That is known only once every line has been placed."""

    def __init__(self, zone: str) -> None:
        self._zone = zone
        self._odd: list[pl.DataFrame] = []  # times that come twice, or never
        self._people = pl.DataFrame(schema={"person": pl.String, "wall": pl.Datetime("ms"), "back": bool})

    def place(
        self, wall: pl.Series, people: pl.Series | None, lines: pl.Series
    ) -> tuple[pl.Series, pl.Series]:
        """The instants of the file's next times, and which of them `settle` must see."""
        if self._zone == "UTC":
            return wall.dt.replace_time_zone("UTC"), pl.repeat(False, len(wall), eager=True)
        rows = pl.DataFrame({"wall": wall, "_line": lines}).with_columns(
            person=pl.lit("") if people is None else people, utc=self._placed(_WALL, "null")
        )
        usual = pl.concat([self._people, rows.drop_nulls("utc").select("person", "wall", back=False)])
        self._people = usual.group_by("person").agg(_WALL.last(), back=(pl.col("back") | _STEPS_BACK).any())

        utc, is_odd = rows["utc"], rows["utc"].is_null() & wall.is_not_null()
        if is_odd.any():
            self._odd.append(odd := rows.filter(is_odd))
            utc = utc.rechunk().scatter(is_odd.arg_true(), odd.select(instant(_WALL, self._zone)).to_series())
        # Skipped times land on the end of their hour, so they may equal a time that is not odd itself.
        just_before = pl.when(_WALL.dt.epoch("ms") % (15 * MINUTE_MS) == 0).then(_WALL.dt.offset_by("-1ms"))
        ends_jump = just_before.is_not_null() & self._placed(just_before, "earliest").is_null()
        return utc, is_odd | rows.select(ends_jump).to_series()

    def settle(self, times: pl.Series, lines: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The final instants of these lines, and which of them a clock change may have made equal."""
        if not self._odd:
            return times, pl.repeat(False, len(times), eager=True)
        night = ("person", _WALL.dt.date())
        is_second = (_STEPS_BACK.cum_sum() == 1).over(night) & (_STEPS_BACK.sum() == 1).over(night)
        in_order = ~pl.col("person").is_in(self._people.filter("back")["person"].implode()).fill_null(False)
        second = pl.when(is_second, in_order).then(self._placed(_WALL, "latest"))
        odd = pl.concat(self._odd).select("_line", utc=pl.coalesce(second, instant(_WALL, self._zone)))
        times = lines.replace_strict(odd["_line"], odd["utc"], default=times).alias(times.name)
        return times, times.is_in(odd["utc"].implode()).fill_null(False)

    def _placed(self, wall: pl.Expr, ambiguous: str) -> pl.Expr:
        placed = wall.dt.replace_time_zone(self._zone, ambiguous=pl.lit(ambiguous), non_existent="null")
        return placed.cast(TIME)
