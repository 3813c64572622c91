"""The training and test days as plain frames, for models that run outside mdf, and their fingerprint."""

import numpy as np
import polars as pl

from mdf.features.app_log import AppLog, context_codes_of, local_times_of, times_of
from mdf.schema import TIME
from mdf.tasks.apps.data import moments_frame
from mdf.tasks.apps.options import NEXT_APP
from mdf.tasks.apps.queries import Queries, TrainingSet, ask
from mdf.tasks.splits import fingerprint_of
from mdf.tasks.task import SplitFrames

CODES = ("place_code", "home_or_work", "phone_state")


def query_keys(queries: Queries) -> pl.DataFrame:
    """The columns that name each query in a file of predictions."""
    keys = pl.concat(moments_frame(asked.log.participant, asked.times) for asked in queries.participants)
    return keys if queries.protocol == NEXT_APP else keys.rename({"time": "slot"})


def split_frames(data: TrainingSet, queries: Queries) -> SplitFrames:
    """The training rows, the queries, the apps, and every use of the test days."""
    app_names, context_names = pl.Series("app", data.apps), data.encoder.names
    is_ranked = data.protocol == NEXT_APP

    def described(log: AppLog, moments: np.ndarray, apps: np.ndarray | None = None) -> pl.DataFrame:
        rows = moments_frame(log.participant, times_of(moments))
        rows = rows.with_columns(local_time=pl.Series(local_times_of(moments)).cast(pl.Datetime("ms")))
        if not is_ranked:
            rows = rows.with_columns(
                slot=pl.Series(times_of(log.slots)[log.slot_numbers(moments)]).cast(TIME)
            )
        rows = rows.with_columns(app=pl.lit(None, pl.String) if apps is None else app_names.gather(apps))
        if not context_names:
            return rows
        codes = zip(CODES, context_codes_of(moments).T, strict=True)
        numbers = zip(context_names, log.context_vectors(moments).astype(np.float32).T, strict=True)
        return rows.with_columns(
            *(pl.Series(name, values).replace(-1, None) for name, values in codes),
            *(pl.Series(name, values) for name, values in numbers),
        )

    train = [described(log, log.uses, log.apps) for log in data.logs]
    if not is_ranked:  # a slot's context is that of its start, whether or not an app follows
        train += [described(log, ask(log, data.protocol).moments) for log in data.logs]
    trained_uses = {log.participant: len(log.apps) for log in data.logs}
    asked_about, answers = [], []
    for asked in queries.participants:
        log, first = asked.log, trained_uses.get(asked.log.participant, 0)
        # Under next-app the app being left stays out, since it is the answer to the query before.
        asked_about.append(described(log, asked.moments).drop("app", *([] if is_ranked else ["time"])))
        uses = described(log, log.uses[first:], log.apps[first:])
        if is_ranked:
            uses = uses.with_columns(asked=np.isin(times_of(log.uses[first:]), asked.times))
        answers.append(uses)
    return SplitFrames(
        "0",
        pl.concat(train).sort("participant", "time", "app"),
        pl.concat(asked_about),
        app_names.sort().to_frame(),  # their numbers would tell in which order they first come
        pl.concat(answers),
    )


def fingerprint(data: TrainingSet, queries: Queries) -> str:
    parts: list[np.ndarray | str] = [
        "apps",
        data.protocol,
        "\0".join(data.apps),
        "\0".join(data.encoder.names),
    ]
    parts.append(np.array([len(log.apps) for log in data.logs]))
    for asked in queries.participants:
        log = asked.log
        moments = np.concatenate([log.uses, log.slots, log.closes])
        codes = context_codes_of(moments)
        # A place's code may come from the pseudonym of a base station, which depends on the study's key.
        _, firsts, place = np.unique(codes[:, 0], return_index=True, return_inverse=True)
        parts += [times_of(moments), local_times_of(moments), firsts[place], codes[:, 1:]]
        parts += [log.apps, log.changes, log.vectors.astype(np.float32), asked.times]
    return fingerprint_of(*parts)
