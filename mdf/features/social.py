"""Features of other people: calls, messages, meetings and online activity."""

from collections.abc import Iterator

import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.features.data import WITNESSES, Data
from mdf.features.declaration import (
    AT,
    MINUTES,
    Feature,
    Sensor,
    View,
    columns_of,
    count,
    distinct,
    first_and_last,
    most_repeats,
    ratio,
    statistics,
)
from mdf.study.logs.silence import observed_periods
from mdf.study.timeline import LANE, Spans

LONGEST_SIGHTING = 5 * MINUTE_MS  # where there are no scans to tell

_INCOMING, _NUMBER, _KIND = pl.col("incoming"), pl.col("number"), pl.col("kind")
_MISSED = pl.col("missed").fill_null(False)


def _traffic(name: str, noun: str, which: pl.Expr, needs: str, timed: bool = False) -> Iterator[Feature]:
    numbers = _NUMBER.filter(which)
    numbered = "numbered" if needs == "missed" else "number"
    yield count(f"{name}_count", f"{noun.capitalize()}s", which.sum(), needs)
    yield count(f"{name}_contacts", f"Distinct numbers among {noun}s", distinct(numbers), numbered)
    yield count(
        f"{name}_top_contact",
        f"{noun.capitalize()}s of the segment's commonest number",
        most_repeats(numbers),
        numbered,
    )
    yield from first_and_last(name + "_{}", noun, AT.filter(which))
    if timed:
        seconds = pl.col("duration").filter(which)
        yield Feature(
            f"{name}_duration", "s", f"Total length of {noun}s", seconds.sum(), zero=True, needs="duration"
        )
        yield from statistics(f"{name}_duration", "s", f"length of {noun}s", seconds)


def _overall(noun: str, incoming: pl.Expr) -> Iterator[Feature]:
    yield count("count", f"All {noun}s", pl.len())
    yield count("contacts", "Distinct numbers", distinct(_NUMBER), "number")
    yield Feature(
        "in_out_ratio",
        "ratio",
        f"Incoming {noun}s per outgoing one",
        ratio(incoming.sum(), (~_INCOMING).sum()),
    )


def _calls(data: Data) -> pl.DataFrame:
    calls = data.rows("calls", "number", "incoming", "missed", "duration")
    return calls.with_columns(numbered=pl.when(pl.col("missed").is_not_null()).then(_NUMBER))


CALLS = Sensor(
    "calls",
    "calls",
    "A call belongs to the segment in which it began. A source that cannot tell counts missed as incoming.",
    (
        View(
            _calls,
            (
                *_overall("call", _INCOMING & ~_MISSED),
                *_traffic("in", "incoming call", _INCOMING & ~_MISSED, "incoming", timed=True),
                *_traffic("out", "outgoing call", ~_INCOMING, "incoming", timed=True),
                *_traffic("missed", "missed call", _INCOMING.fill_null(True) & _MISSED, "missed"),
            ),
        ),
    ),
)
MESSAGES = Sensor(
    "sms",
    "sms",
    "Text messages.",
    (
        View(
            columns_of("sms", "number", "incoming"),
            (
                *_overall("message", _INCOMING),
                *_traffic("in", "incoming message", _INCOMING, "incoming"),
                *_traffic("out", "outgoing message", ~_INCOMING, "incoming"),
            ),
        ),
    ),
)


def _sightings(data: Data) -> pl.DataFrame:
    return data.rows("contacts", "other")


def _company(data: Data) -> pl.DataFrame:
    at = data.once(_sightings)["at"].unique(maintain_order=True).to_numpy()
    lengths = observed_periods(at, MINUTE_MS).clip(max=LONGEST_SIGHTING)
    seen = pl.DataFrame({"at": at, "guess": at + lengths[at // LANE]})
    for table in filter(data.source.has, WITNESSES["contacts"]):
        scans = data.rows(table).select("at", pl.col("end").alias(table))
        seen = seen.join(scans, on="at", how="left", maintain_order="left")
    end = seen.select(pl.coalesce(*seen.columns[2:], "guess")).to_series()
    spans = Spans.of(at, end.to_numpy())
    return pl.DataFrame({"at": spans.start, "end": spans.end})


CONTACTS = Sensor(
    "contacts",
    "contacts",
    "Other participants nearby. A sighting lasts until the phone's next scan. An imported one lasts for the "
    "sightings' observed period, from 1 to 5 minutes.",
    (
        View(_sightings, (count("people", "Distinct participants seen", distinct(pl.col("other"))),)),
        View(
            _company,
            (Feature("minutes", "min", "Time near at least one", MINUTES.sum(), zero=True),),
            intervals=True,
        ),
    ),
)
POSTS = Sensor(
    "posts",
    "posts",
    "Contents shared online.",
    (
        View(
            columns_of("posts", "post", "kind"),
            (count("count", "Posts, photos and videos shared", pl.len()),),
        ),
    ),
)
REACTIONS = Sensor(
    "reactions",
    "reactions",
    "Responses to others online.",
    (
        View(
            columns_of("reactions", "post", "other", "kind"),
            (
                count("count", "Comments and reactions", pl.len()),
                count("comments", "Comments", (_KIND == "comment").sum(), "kind"),
                count("people", "Distinct authors responded to", distinct(pl.col("other")), "other"),
            ),
        ),
    ),
)
