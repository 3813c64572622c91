from pathlib import Path

from mdf.schema.reference import reference


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8") == reference()
