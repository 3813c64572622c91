import gzip
import zipfile
from datetime import UTC, datetime

import pytest

import mdf
from mdf._utils.errors import MdfError


@pytest.fixture
def ingest(tmp_path):
    def run(files, name="study", **options):
        folder = tmp_path / f"{name}-source"
        folder.mkdir(exist_ok=True)
        for file, content in files.items():
            (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        return mdf.ingest(folder, tmp_path / name, format="sociopatterns", **options), mdf.open(
            tmp_path / name
        )

    return run


def rows(study, table, *columns):
    return sorted(study.table(table).select(columns).collect().rows())


def test_a_contact_is_stored_from_both_sides_and_counted_once(ingest):
    summary, study = ingest({"school.csv": "1385982020 454 640 MP PC*\n1385982040 640 454 PC* MP\n"})
    first, second = (datetime(2013, 12, 2, 11, 0, s, tzinfo=UTC) for s in (20, 40))
    assert rows(study, "contacts", "participant", "other", "time") == [
        *(("454", "640", first), ("454", "640", second)),
        *(("640", "454", first), ("640", "454", second)),
    ]
    assert rows(study, "participants", "participant", "group") == [("454", "MP"), ("640", "PC*")]
    assert (summary.kept, summary.duplicate, summary.set_aside) == (2, 0, 0)
    assert ingest({})[0].kept == 0


@pytest.mark.parametrize(("zone", "utc_hour"), [(None, 8), ("Europe/Paris", 6)])
def test_relative_times_count_from_local_midnight_of_the_anchor(ingest, zone, utc_hour):
    _, study = ingest({"tij.dat": "28820 492 938\r\n"}, timezone=zone)
    contacts = study.table("contacts").collect()
    assert contacts["time"].to_list() == [datetime(2013, 6, 24, utc_hour, 0, 20, tzinfo=UTC)] * 2
    assert study.clock().local(contacts).to_list() == [datetime(2013, 6, 24, 8, 0, 20)] * 2


def test_companions_are_told_apart_and_diaries_are_no_contacts(ingest):
    summary, study = ingest(
        {
            "net.csv": "20 1 2 A A\n",
            "Metadata.txt": "1\tClass B\tF\n3\tC\tM\n4\t\tF\n",
            "facebook_known_pairs.csv": "1 2 0\n1 3 1\n2 3 7\n",
            "friendship_network.csv": "2 1\n",
            "contactdiaries_network.csv": "3 1 2\n",
        }
    )
    assert rows(study, "contacts", "participant", "other") == [("1", "2"), ("2", "1")]
    assert rows(study, "participants", "participant", "group") == [("1", "Class B"), ("2", "A"), ("3", "C")]
    assert rows(study, "friendships", "participant", "other", "friends", "source") == [
        ("1", "2", False, "facebook"),
        ("1", "3", True, "facebook"),
        ("2", "1", True, "reported"),
    ]
    assert summary.set_aside == 3 and "diaries" in str(summary)


def test_packing_and_separators_change_nothing(ingest, contents, tmp_path):
    clean = "20 1 2\n40 2 3\n"
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("tij.dat", clean)
        archive.writestr("__MACOSX/._tij.dat", b"\0\5\26")
    forms = {
        "tij.dat.gz": gzip.compress(clean.encode()),
        "tij.zip": (tmp_path / "packed.zip").read_bytes(),
        "tij.csv": '\ufefft;i;j\r\n\r\n20;"1";2\r\n40.0;2;3;\r\n',
        "tij.tsv": "20\t1\t2\n40\t2 3",
    }
    expected = contents(ingest({"tij.dat": clean})[1].path)
    for number, (name, content) in enumerate(forms.items()):
        assert contents(ingest({name: content}, f"form{number}")[1].path) == expected, name


def test_bad_lines_are_set_aside(ingest):
    summary, study = ingest({"tij.dat": "20 1 2\n40 1\n60 3 3\n80 1 2100 1 2 3\n100 1 x\n120 1 2\n140 1 2\n"})
    assert (summary.kept, summary.set_aside, study.participants) == (3, 4, ["1", "2"])


def test_two_deployments_and_a_cut_archive_are_refused(ingest):
    with pytest.raises(MdfError, match="several deployments"):
        ingest({"school.dat": "20 1 2\n", "office.dat": "20 1 2\n"})
    with pytest.raises(MdfError, match="damaged or cut"):
        ingest({"tij.dat.gz": gzip.compress(b"20 1 2\n" * 50)[:-9]}, "cut")
