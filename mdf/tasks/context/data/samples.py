"""A study's labelled samples, and which of their columns a model may see."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError, unknown
from mdf.features.context import COLUMNS, SENSORS, as_numbers
from mdf.readers.formats.mdf_context import LABEL_PREFIX, TABLE, column_name
from mdf.study.study import Study
from mdf.tasks.context.data.inputs import KEYS, InputLayout, clock_of, sensed_minutes
from mdf.tasks.context.data.sensors import LABEL_SOURCES, PLACE, TIME, matching
from mdf.tasks.context.options import Options
from mdf.tasks.splits import codes

UNREPORTED = -1  # the target of a label that a sample does not report
CLOSE_MINUTES = 8  # samples that are less far apart than this nearly repeat each other
MOST_CLOSE_MINUTES, MOST_MINUTES = 30_000, 200_000
# Of ExtraSensory's 51: three places, like MDF's labels, and five everyday activities.
USUAL_LABELS = (
    *("loc_home", "loc_main_workplace", "at_school"),
    *("sleeping", "sitting", "fix_walking", "in_a_car", "eating"),
)


@dataclass(frozen=True, eq=False)
class LabelledSamples:
    """All of a study's samples with their answers. Protocols hold this, and models get a `TrainingSet`."""

    keys: pl.DataFrame  # `row` and, where known, `participant` and `time`
    matrix: np.ndarray  # the inputs, in the columns of `layout`
    targets: np.ndarray  # an index into `classes`; with several labels, a column of 1, 0, UNREPORTED for each
    classes: list[str]
    layout: InputLayout
    notes: list[str]

    @property
    def is_multilabel(self) -> bool:
        """Whether several labels can hold at once."""
        return self.targets.ndim == 2

    def take(self, rows: np.ndarray) -> "LabelledSamples":
        return replace(self, keys=self.keys[rows], matrix=self.matrix[rows], targets=self.targets[rows])


def labelled_samples(study: Study, options: Options, *, leaky: bool = False) -> LabelledSamples:
    """From the table `context_samples` or, if there is none, from the study's sensors and `labels`.

    `leaky` keeps the features from which the labels were derived.
    """
    leaky = leaky or options.keep_label_sources
    if TABLE in study.tables:
        return _from_table(study, options, leaky)
    if study.table("labels").head(1).collect().is_empty():
        infer = spelt("`mdf places`", "mdf.find_places")
        add = spelt("`mdf import labels`", 'mdf.import_table("labels", ...)')
        load = spelt("`mdf ingest FILE --format mdf-context`", 'mdf.ingest(..., format="mdf-context")')
        raise MdfError(
            f"{study.path} has no context labels. Infer them with {infer}, add reported ones with {add}, "
            f"or load ready-made samples with {load}."
        )
    return _from_sensors(study, options, leaky)


def table_features(study: Study) -> list[str]:
    """The names of the features in the table `context_samples`."""
    numeric = [column.name for column in study.schema(TABLE).columns if column.kind not in ("string", "time")]
    return [name for name in numeric if name not in (*KEYS, "label") and not name.startswith(LABEL_PREFIX)]


def table_rows(study: Study) -> tuple[pl.DataFrame, list[str]]:
    """The table `context_samples`, with each position as `row`, and the names of its features."""
    names = [name for name in study.schema(TABLE).names if name != "row"]
    rows = study.table(TABLE).select(names).with_row_index("row")
    return rows.drop_nulls([name for name in names if name in KEYS]).collect(), table_features(study)


def sensors_of_study(study: Study) -> list[str]:
    """The sensors of the minute context table for which the study has data."""
    sensors = [name for name, sensor in SENSORS.items() if sensor.table in (None, *study.tables)]
    return [*sensors, PLACE] if "location" in study.tables else sensors


def _from_table(study: Study, options: Options, leaky: bool) -> LabelledSamples:
    rows, features = table_rows(study)
    features, notes = _visible_features(features, LABEL_SOURCES, options, leaky)
    is_timed = "time" in rows
    clock = clock_of(study, rows) if is_timed else None
    if is_timed and not clock:
        notes.append("The study has no time zone, so no model is given the time of day.")
    layout = InputLayout(
        features, from_sensors=False, past=is_timed, clock=bool(clock) and _wants_clock(options)
    )
    if "label" in rows:
        is_used, targets, classes = _one_label(rows["label"].cast(pl.String), study, options)
    else:
        is_used, targets, classes = _several_labels(rows, study, options, notes)
    keys = rows.select(name for name in KEYS if name in rows).filter(is_used)
    return LabelledSamples(keys, layout.matrix(rows, clock)[is_used], targets, classes, layout, notes)


def _from_sensors(study: Study, options: Options, leaky: bool) -> LabelledSamples:
    labels = study.table("labels").collect()
    sensors = sensors_of_study(study)
    columns = [column for column in COLUMNS.values() if column.sensor in sensors]
    features = as_numbers(pl.DataFrame(schema={column.name: column.dtype for column in columns})).columns
    is_inferred = labels["inferred"].any()
    features, notes = _visible_features(features, (PLACE,) if is_inferred else (), options, leaky)
    layout = InputLayout(features, from_sensors=True, past=True, clock=_wants_clock(options))

    wanted = _wanted_labels(labels["label"].drop_nulls().unique().to_list(), options)
    keys, matrix, count, stride = _thinned_minutes(study, layout, wanted, options)
    if stride > 1:
        notes.append(f"Kept one in {stride} of the {count:,} labelled minutes; see the option most_minutes.")
    if is_inferred:
        notes.append("Labels were inferred from location, so scores measure agreement with that inference.")
    _, targets, classes = _one_label(keys["label"], study, options)
    return LabelledSamples(keys.select(KEYS), matrix, targets, classes, layout, notes)


def _thinned_minutes(
    study: Study, layout: InputLayout, labels: list[str], options: Options
) -> tuple[pl.DataFrame, np.ndarray, int, int]:
    """The keys and inputs of one in `stride` of the labelled minutes; how many there were; and `stride`."""
    stride, labelled, counts = 1, 0, Counter[str]()
    batches: list[tuple[pl.DataFrame, np.ndarray]] = []
    for minutes, matrix_at in sensed_minutes(study, layout):
        keys = minutes.drop_nulls("label").with_row_index("row", offset=labelled)
        labelled += keys.height
        keys = keys.filter(pl.col("label").is_in(labels))
        # Minutes are counted across labels, or the gaps between the kept ones would show where labels change.
        # A label's very first minute counts as 0, so that no stride loses a rare label.
        is_new_label = pl.col("label").is_first_distinct() & ~pl.col("label").is_in(list(counts))
        position = counts.total() + pl.int_range(pl.len())
        keys = keys.with_columns(nth=pl.when(is_new_label).then(0).otherwise(position))
        counts.update(dict(keys.group_by("label").len().rows()))
        # Labels may reach far past the sensing, so the stride is doubled as the minutes come.
        while counts.total() > _most_minutes(options, stride) * stride:
            stride *= 2
            batches = [_every(stride, *batch) for batch in batches]
        keys = keys.filter(pl.col("nth") % stride == 0)
        batches.append((keys, matrix_at(keys["position"].to_numpy())))
    if not counts:
        raise MdfError(
            f"No label of {study.path} covers a minute in which a phone was sensing. Check that the labels' "
            "participants and time zone are the sensors'."
        )
    frames, matrices = zip(*batches, strict=True)
    return pl.concat(frames), np.vstack(matrices), counts.total(), stride


def _most_minutes(options: Options, stride: int) -> int:
    """How many minutes may be kept at one in `stride`. Close ones are thinned sooner."""
    return options.most_minutes or (MOST_CLOSE_MINUTES if stride < CLOSE_MINUTES else MOST_MINUTES)


def _every(stride: int, keys: pl.DataFrame, matrix: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
    is_kept = keys["nth"].to_numpy() % stride == 0
    return keys.filter(is_kept), matrix[is_kept]


def _wants_clock(options: Options) -> bool:
    return TIME not in map(str.lower, options.leave_out)


def _visible_features(
    features: list[str], label_sources: tuple[str, ...], options: Options, leaky: bool
) -> tuple[list[str], list[str]]:
    """The features that models see, and notes on the others."""
    # This refuses a name that matches nothing. `time` is always valid, since it also names the clock.
    matching(features, (name for name in options.leave_out if name.lower() != TIME), required=True)
    unwanted = matching(features, options.leave_out)
    notes = [f"Features left out as asked: {len(unwanted)}."] if unwanted else []
    features = [name for name in features if name not in unwanted]
    if sources := matching(features, label_sources):
        patterns = ", ".join(pattern for pattern in label_sources if matching(features, [pattern]))
        described = f"features from which the labels were derived ({patterns})"
        if leaky:
            notes.append(f"Leak: models see the {described}.")
        else:
            notes.append(f"Left out the {len(sources)} {described}.")
            features = [name for name in features if name not in sources]
    if not features:
        raise MdfError(" ".join(["The study has no numeric feature left to learn from.", *notes]))
    return features, notes


def _one_label(labels: pl.Series, study: Study, options: Options) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Which rows have a wanted label, their targets, and the classes."""
    classes = sorted(_wanted_labels(labels.drop_nulls().unique().to_list(), options))
    if len(classes) < 2:
        raise MdfError(
            f"{study.path} has fewer than two context labels to tell apart. Add labelled samples. To infer "
            f"labels, {spelt('`mdf places`', 'mdf.find_places')} needs three nights of fixes, or "
            f"{spelt('--homes or --zones', 'homes= or zones=')}."
        )
    is_used = labels.is_in(classes).fill_null(False)
    return is_used.to_numpy(), codes(labels.filter(is_used)), classes


def _several_labels(
    rows: pl.DataFrame, study: Study, options: Options, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """As `_one_label`, for a table with a column of 0 and 1 for each label. It adds to `notes`."""
    offered = [name.removeprefix(LABEL_PREFIX) for name in rows.columns if name.startswith(LABEL_PREFIX)]
    is_usual = not options.labels and set(USUAL_LABELS) <= set(offered)
    wanted = list(USUAL_LABELS) if is_usual else _wanted_labels(offered, options)
    classes = [name for name in wanted if {0, 1} <= set(rows[LABEL_PREFIX + name].unique())]
    if not classes:
        raise MdfError(
            f"The table {TABLE!r} of {study.path} has no column `label`, and no wanted "
            f"`{LABEL_PREFIX}*` column with both 0 and 1. Add labelled samples."
        )
    if dropped := [name for name in wanted if name not in classes]:
        notes.append(f"Left out the labels that are never both true and false: {', '.join(dropped)}.")
    answers = rows.select(LABEL_PREFIX + name for name in classes).cast(pl.Float32).to_numpy()
    targets = np.where(np.isin(answers, (0, 1)), answers, UNREPORTED).astype(np.int8)
    is_used = (targets != UNREPORTED).any(axis=1)
    return is_used, targets[is_used], classes


def _wanted_labels(offered: list[str], options: Options) -> list[str]:
    """The labels that the option names, in any spelling of case and punctuation."""
    wanted = [column_name(name) for name in options.labels]
    if wanted in ([], ["all"]):
        return offered
    for name, spelling in zip(wanted, options.labels, strict=True):
        if name not in map(column_name, offered):
            raise unknown("context label", spelling.lower(), offered)
    return [label for label in offered if column_name(label) in wanted]
