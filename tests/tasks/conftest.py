from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf


@pytest.fixture
def app_study(make_study):
    """A study of (participant, hours since 2024-03-04 00:00 UTC, app) uses."""

    def make(uses, timezone="UTC"):
        start = datetime(2024, 3, 4, tzinfo=UTC)
        rows = [{"participant": p, "time": start + timedelta(hours=h), "app": a} for p, h, a in uses]
        return make_study(timezone, app_events=rows)

    return make


@pytest.fixture
def context_study(tmp_path_factory):
    """A study of context samples, from a frame or a dict of columns."""

    def make(columns, timezone="UTC"):
        folder = tmp_path_factory.mktemp("context")
        pl.DataFrame(columns).write_parquet(folder / "samples.parquet")
        mdf.ingest(folder / "samples.parquet", folder / "study", format="mdf-context", timezone=timezone)
        return folder / "study"

    return make


@pytest.fixture
def metrics():
    """A benchmark's scores, by model."""
    return lambda result: {entry["model"]: entry["metrics"] for entry in result.to_dict()["results"]}
