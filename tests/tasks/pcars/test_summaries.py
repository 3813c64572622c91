"""Tables that list each participant, context and app once, as Frappe does."""

import numpy as np
import polars as pl

import mdf


def summary(repeats):
    """Everyone has eight apps, each used in about two thirds of the contexts, whatever those are."""
    random = np.random.default_rng(0)
    user, city, app = np.indices((20, 30, 8)).reshape(3, -1)
    rows = pl.DataFrame({"participant": user, "city": city, "app": user + app})
    rows = rows.filter(random.random(rows.height) < 2 / 3)
    return pl.concat([rows, rows.head(repeats)])


def test_ruling_out_listed_apps_earns_nothing_and_is_warned_of(tmp_path, metrics):
    mdf.import_table("app_samples", summary(repeats=8), tmp_path / "study")
    result = mdf.bench("pcars", tmp_path / "study", models="lightgbm")
    assert "only 8 of" in str(result)
    # A guess among eight apps hits one in eight. Ruling out the four that are listed would hit one in four.
    assert 1 / 8 - 0.06 < metrics(result)["lightgbm"]["hit_at_1"] < 1 / 8 + 0.04


def test_a_table_of_uses_is_not_warned_of(tmp_path):
    mdf.import_table("app_samples", summary(repeats=1000), tmp_path / "study")
    assert "are repeats" not in str(mdf.bench("pcars", tmp_path / "study", models="frequent"))
