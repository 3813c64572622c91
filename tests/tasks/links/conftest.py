from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

MONDAY = datetime(2024, 3, 4, tzinfo=UTC)


@pytest.fixture
def contact_study(make_study):
    """A study of (participant, other, hours since Monday 2024-03-04 00:00 UTC) sightings."""

    def make(sightings, timezone="UTC", **tables):
        rows = [{"participant": a, "other": b, "time": MONDAY + timedelta(hours=h)} for a, b, h in sightings]
        return make_study(timezone, contacts=rows, **tables)

    return make


@pytest.fixture
def teams():
    """Five days of 24 people in four teams, who mostly meet within their own."""
    random = np.random.default_rng(0)
    return [
        (f"p{a:02}", f"p{b:02}", 24 * day + random.uniform(9, 17))
        for day in range(5)
        for a in range(24)
        for b in range(a)
        if random.random() < (0.45 if a % 4 == b % 4 else 0.02)
        for _ in range(random.integers(1, 4))
    ]


@pytest.fixture
def edge_study(make_study):
    def make(pairs, **columns):
        ends = {"participant": [str(a) for a, _ in pairs], "other": [str(b) for _, b in pairs]}
        return make_study(edges=ends | columns)

    return make
