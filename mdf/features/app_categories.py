"""What kind of app each package is, and which packages nobody chooses to open."""

from collections.abc import Collection, Iterable
from functools import cache
from importlib.resources import files
from tomllib import loads

import polars as pl

from mdf.schema.apps import APP_CATEGORIES
from mdf.study.study import StudyLike, open_study

# The categories that mark an app, and the names that show them in a package that no table lists.
MARKED = {
    # Games and tools have "launcher" inside their names too, so only a last part counts.
    "launcher": r"\.[a-z]*launcher(\d*|ex|pro|\.(prime|pro|free))$|\.trebuchet$|\.homescreen$",
    "system": (
        r"^android$|^com\.(google\.)?android\.(providers|internal|server|overlay)\.|^com\.(qualcomm|mediatek)\."
        r"|\.(systemui|packageinstaller|permissioncontroller|setupwizard|keyguard|incallui|inputmethod)(\.|$)"
    ),
    "sensing": r"^com\.aware(\.|$)|^edu\.mit\.media\.funf|^org\.(beiwe|radarcns|radarbase)\.|contextkit",
}


def app_categories(study: StudyLike | None = None) -> pl.DataFrame:
    """`app, category, is_system` for the built-in table, overlaid by the study's own.

    The built-in table is model-labelled. Categories are lower case with underscores, so that `Travel & Local`
    and `TRAVEL_AND_LOCAL` are both `travel_and_local`. `is_system` marks launchers, system packages and
    sensing apps. `categorise` also knows unlisted packages by their names.
    """
    own = _own(study)
    return _described(pl.concat([_built_in()["app"], own["app"]]), own)


def categorise(packages: Iterable[str | None], study: StudyLike | None = None) -> pl.DataFrame:
    """`app, category, is_system` for each distinct one of `packages`; `category` is null where unknown."""
    if not isinstance(packages, pl.Series):
        listed = [packages] if isinstance(packages, str) else packages
        packages = pl.Series([name for name in listed if isinstance(name, str)])
    return _described(packages.cast(pl.String), _own(study))


def task_events(study: StudyLike, participants: Collection[str] | None = None) -> pl.LazyFrame:
    """The `app_events` that the app tasks use: imported ones as given, and derived ones of unmarked apps.

    Rows are in order of participant and time.
    """
    opened = open_study(study)
    events = opened.table("app_events", participants)
    derived = opened.stored("app_events", participants, derived=True)
    apps = categorise(derived.select(pl.col("app").unique()).collect().to_series(), opened)
    if apps.is_empty():
        return events
    chosen = derived.filter(~pl.col("app").is_in(apps.filter("is_system")["app"].implode()))
    if not opened.has_rows("app_events", derived=False):
        return chosen
    imported = opened.stored("app_events", participants, derived=False)
    return pl.concat([imported, chosen]).sort("participant", "time", maintain_order=True)


def _described(apps: pl.Series, own: pl.DataFrame) -> pl.DataFrame:
    name = pl.col("app").str.to_lowercase()
    by_name = pl.coalesce(pl.when(name.str.contains(p)).then(pl.lit(kind)) for kind, p in MARKED.items())
    ours = pl.coalesce(_looked_up(name, _built_in(), "category"), by_name)
    theirs = _looked_up(name, own, "category")
    # A store files launchers under Personalization, so a category alone takes no mark away.
    is_marked = ours.is_in(list(MARKED)) | theirs.is_in(list(MARKED))
    return pl.DataFrame({"app": apps.drop_nulls().unique().sort()}).with_columns(
        category=pl.coalesce(theirs, ours),
        is_system=pl.coalesce(_looked_up(name, own, "is_system"), is_marked, False),
    )


def _looked_up(name: pl.Expr, table: pl.DataFrame, column: str) -> pl.Expr:
    table = table.with_columns(pl.col("app").str.to_lowercase()).unique("app", keep="last")
    return name.replace_strict(table["app"], table[column], default=None, return_dtype=table[column].dtype)


def _own(study: StudyLike | None) -> pl.DataFrame:
    rows = APP_CATEGORIES.empty() if study is None else open_study(study).table("app_categories").collect()
    words = pl.col("category").str.to_lowercase().str.replace_all("&", " and ", literal=True)
    words = words.str.replace_all(r"[\W_]+", "_").str.strip_chars("_")
    return rows.with_columns(pl.when(words != "").then(words))


@cache
def _built_in() -> pl.DataFrame:
    listed = loads(files("mdf.features").joinpath("app_categories.toml").read_text(encoding="utf-8"))
    rows = [(app, category) for category, apps in listed.items() for app in apps.split()]
    return pl.DataFrame(rows, schema=["app", "category"], orient="row")
