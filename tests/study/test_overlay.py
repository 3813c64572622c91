import errno
from datetime import UTC, datetime

import pytest

import mdf


@pytest.mark.parametrize("cause", [errno.EACCES, errno.EROFS])
def test_a_read_only_study_still_gives_local_time(cause, make_study, decoded, monkeypatch):
    def refuse(*_, **__):  # modes would not stop root
        raise OSError(cause, "refused")

    fix = {
        "participant": "a",
        "time": [datetime(2018, 1, 9, 3, tzinfo=UTC)],
        "latitude": 35.7,
        "longitude": 139.7,
    }
    study = make_study(timezone=None, location=fix)
    before = decoded(study.path)
    monkeypatch.setattr("mdf.study.storage.journal.FileLock.acquire", refuse)
    assert study.clock().local(study.table("location").collect()).to_list() == [datetime(2018, 1, 9, 12)]
    assert decoded(study.path) == before
    with pytest.raises(mdf.MdfError, match="is read-only"):
        mdf.withdraw(study, "a")
