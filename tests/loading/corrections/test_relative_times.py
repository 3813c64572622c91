from datetime import datetime

import pytest

import mdf


@pytest.mark.parametrize(
    ("format", "text", "table", "local"),
    [
        ("sociopatterns", "28800 492 938\n", "contacts", datetime(2013, 6, 24, 8)),
        ("copenhagen", "timestamp,caller,callee,duration\n28800,1,2,5\n", "calls", datetime(2014, 1, 5, 8)),
    ],
)
def test_a_zone_given_later_is_as_good_as_one_given_first(format, text, table, local, contents, tmp_path):
    (source := tmp_path / "source.csv").write_text(text)
    mdf.ingest(source, tmp_path / "first", format=format, timezone="Europe/Paris")
    mdf.ingest(source, tmp_path / "later", format=format)
    assert mdf.ingest(source, tmp_path / "later", format=format, timezone="Europe/Paris").kept == 0
    assert contents(tmp_path / "later") == contents(tmp_path / "first")
    study = mdf.open(tmp_path / "later")
    assert study.clock().local(study.table(table).collect()).to_list() == [local] * 2
