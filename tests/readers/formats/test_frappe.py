import pytest

import mdf

LOG = """user item cnt daytime weekday isweekend homework cost weather country city
0 0 1 morning sunday weekend unknown free sunny Spain 0.0
1 1 7 afternoon saturday weekend home paid unknown unknown 1043
1 2 3 night monday workday work free cloudy Spain 1043
1 2 3 night monday workday work free cloudy Spain 1043
"""
META = (
    "item\tpackage\tcategory\tdownloads\tdescription\tshort desc\n"
    '0\tunknown\tProductivity\t1,000+\tA 7" list, with "quotes"\tLists\n'
    "1\tunknown\tunknown\tunknown\tunknown\tunknown\n"
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "frappe").mkdir()
    (tmp_path / "frappe/frappe.csv").write_text(LOG.replace(" ", "\t"))
    (tmp_path / "frappe/meta.csv").write_text(META)
    return tmp_path / "frappe"


@pytest.mark.parametrize("names", [[""], ["frappe.csv"], ["meta.csv", "frappe.csv"]])
def test_samples_get_their_categories_by_item(folder, tmp_path, names):
    for _ in range(2):
        mdf.ingest([folder / name for name in names], tmp_path / "study", format="frappe")
    rows = mdf.open(tmp_path / "study").table("app_samples").drop("used", "^context_.*$").collect()
    assert rows.sort("app").rows() == [
        ("0", "0", 1, "Productivity", None, "morning", "sunday", "weekend", "sunny", "Spain", None),
        ("1", "1", 7, None, "home", "afternoon", "saturday", "weekend", None, None, "1043"),
        *[("1", "2", 3, None, "work", "night", "monday", "workday", "cloudy", "Spain", "1043")] * 2,
    ]


def test_the_log_alone_will_do_and_the_metadata_alone_will_not(folder, tmp_path):
    with pytest.raises(mdf.MdfError, match=r"no frappe\.csv"):
        mdf.ingest(folder / "meta.csv", tmp_path / "study", format="frappe")
    (folder / "meta.csv").unlink()
    assert mdf.ingest(folder, tmp_path / "study", format="frappe").kept == 4
