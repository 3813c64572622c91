"""The splits of a links protocol as frames, for models that run outside mdf."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mdf.tasks.links.data.graph import ObservedGraph, StudyLinks
from mdf.tasks.links.data.types import LabelledPairs
from mdf.tasks.links.evaluation import LinkEvaluator
from mdf.tasks.links.models.base import query_features, training_table
from mdf.tasks.links.models.features import pair_features
from mdf.tasks.task import SplitFrames


def split_frames(evaluator: LinkEvaluator) -> Iterator[SplitFrames]:
    """The pairs of each split with the features of `lightgbm`, and the graph that those come from."""
    links = evaluator.links
    for number, split in enumerate(evaluator.splits):
        batches, queries = split.training.batches(), split.test().queries()
        table = training_table(batches, pair_features)
        train = pl.concat(_training_keys(links, batch, place) for place, batch in enumerate(batches))
        train = train.hstack(_columns(table.features, table.names))
        answers = evaluator.test_rows_of(number).cast({"participant": pl.String, "other": pl.String})
        asked = _columns(query_features(queries, pair_features, table.names), table.names)
        yield SplitFrames(
            name=str(evaluator.names[number]),
            train=train.with_columns(weight=table.weights, linked=table.linked),
            queries=answers.select(evaluator.names.name, "participant", "other").hstack(asked),
            candidates=_people_with_links(links, queries.graph),
            answers=answers,
        )


def _training_keys(links: StudyLinks, batch: LabelledPairs, place: int) -> pl.DataFrame:
    day = batch.queries().graph.forecast_day
    name = pl.lit(place, pl.Int32).alias("batch") if day is None else pl.lit(day).cast(pl.Date).alias("day")
    return links.named(batch.pairs).select(name, pl.all().cast(pl.String))


def _columns(features: np.ndarray, names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(features, names, orient="row").fill_nan(None)


def _people_with_links(links: StudyLinks, graph: ObservedGraph) -> pl.DataFrame:
    """A row for each `participant`, with lists of the known links in which they come first."""
    known = links.named(graph.amounts.pair).cast(pl.String)
    if graph.is_dated:
        known = known.with_columns(day=pl.Series(graph.amounts.day).cast(pl.Date))
    lists = known.with_columns(amount=graph.amounts.value).group_by("participant").agg(pl.all())
    people = links.people.to_frame("participant").join(lists, "participant", "left", maintain_order="left")
    return people.with_columns(pl.exclude("participant").fill_null([]))
