import errno
import threading

import pytest
from filelock import FileLock

import mdf
from mdf.study.storage import journal


@pytest.fixture
def study(app_study):
    return app_study([(who, hour, f"app{hour % 3}") for who in ("ann", "bob") for hour in range(9)])


def train(study, out=None, **more):
    return mdf.train("pcars", study, out, model="popular", **more)


def test_a_model_that_is_saved_later_is_recorded_unless_someone_has_withdrawn(study, tmp_path):
    model = train(study)
    model.save(first := tmp_path / "first")
    assert mdf.withdraw(study, "ann").models == [str(first.resolve())]
    with pytest.raises(mdf.MdfError, match="ann withdrew since training began"):
        model.save(tmp_path / "second")
    assert list(tmp_path.iterdir()) == [first]


def test_training_waits_for_the_lock_and_says_if_it_never_comes(study, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0.3)
    model, lock = train(study), FileLock(study.path / journal.LOCK, thread_local=False)
    lock.acquire()
    result = cli("train", "pcars", study.path, "--model", "popular", "--out", tmp_path / "unrecorded")
    assert result.code == 0 and "a withdrawal will not name it" in result.err and "is writing" in result.err

    threading.Timer(0.4, lock.release).start()
    model.save(tmp_path / "recorded", say=pytest.fail)
    assert study.manifest.models == {str((tmp_path / "recorded").resolve()): ["ann", "bob"]}


def test_a_read_only_study_is_named(study, tmp_path, monkeypatch):
    acquire = FileLock.acquire

    def refusing(lock, *arguments, **named):
        if str(study.path) in lock.lock_file:
            raise OSError(errno.EROFS, "Read-only file system")
        return acquire(lock, *arguments, **named)

    monkeypatch.setattr(FileLock, "acquire", refusing)
    with pytest.warns(UserWarning, match="a withdrawal will not name it.*read-only"):
        train(study, tmp_path / "model")
    assert mdf.load_model(tmp_path / "model").name == "popular" and not study.manifest.models
