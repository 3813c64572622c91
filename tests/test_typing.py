"""What a user's type checker and editor see of mdf."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROGRAM = """
import polars as pl

import mdf

study: mdf.Study = mdf.open("study")
fixes: pl.LazyFrame = study.table("location")
stays: pl.DataFrame = mdf.places.find_stays(fixes.collect())
daily: pl.DataFrame = mdf.features.compute_features(study)
mdf.graphs.graph(study)
model = mdf.load_model("apps.mdf")
model.save("copy.mdf")
model.predictor.recommend({}, "2024-03-01 09:00")
rows: pl.DataFrame = mdf.predict(model, study).rows
mdf.ingets("uploads", "study")
mdf.bench("links", study, seed="one")
"""


def test_strict_mypy_accepts_the_public_names_and_finds_slips(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # As for an installed package, errors within mdf's own files are not the user's.
    command = ["-m", "mypy", "--strict", "--follow-imports=silent", "--no-error-summary", "program.py"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    run = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    misspelt, mistyped = run.stdout.splitlines()
    assert 'Module has no attribute "ingets"' in misspelt
    assert 'Argument "seed" to "bench" has incompatible type "str"' in mistyped


def test_the_subpackages_work_after_importing_mdf_alone():
    program = "import mdf; mdf.places.find_stays, mdf.features.compute_features, mdf.graphs.graph"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
