import numpy as np
import polars as pl
import pytest


@pytest.fixture
def extrasensory_files(tmp_path):
    """Four people of 120 minutes, in two folds. Shaking means walking, and 30 minutes do not report home."""
    random, folder = np.random.default_rng(0), tmp_path / "extrasensory"
    folder.mkdir()
    for person in "ABCD":
        walking = random.integers(2, size=120)
        columns = {
            "timestamp": 1_444_000_000 + 60 * np.arange(120),
            "raw_acc:magnitude_stats:std": walking + random.random(120) / 4,
            "location:max_speed": random.random(120),
            "label:FIX_walking": walking,
            "label:LOC_home": np.r_[[np.nan] * 30, random.integers(2, size=90)],
            "label:SINGING": 0,
        }
        pl.DataFrame(columns).write_csv(folder / f"{person}.features_labels.csv")
    (folder / "fold_0_test_android_uuids.txt").write_text("A\nB\n")
    (folder / "fold_1_test_iphone_uuids.txt").write_text("C\nD\nE\n")
    return folder
