import json
import os
import subprocess
import sys

import pytest

from mdf._utils.extras import environment_while_loading

# What polars, scikit-learn, threadpoolctl, JAX and Keras set for themselves, whoever imports them.
LIBRARIES_OWN = {
    "_RJEM_MALLOC_CONF",
    "KMP_DUPLICATE_LIB_OK",
    "KMP_INIT_AT_FORK",
    "TF_CPP_MIN_LOG_LEVEL",
    "TF_FORCE_GPU_ALLOW_GROWTH",
}
SET_WHILE_LOADING = {
    "jax": ("PJRT_NPROC", "2"),
    "keras": ("KERAS_BACKEND", "jax"),
    "lightgbm": ("OMP_WAIT_POLICY", "passive"),
    "onnxruntime": ("ORT_DISABLE_TELEMETRY", "1"),
}
TRAIN_AND_CONVERT = """
import json, os, sys

class Watcher:
    def find_spec(self, name, path, target=None):
        if "." in name:  # a library's first submodule, which shows that the library itself is loading
            seen.setdefault(name.partition(".")[0], dict(os.environ))

before, seen = dict(os.environ), {}
sys.meta_path.insert(0, Watcher())
import mdf
study, out = sys.argv[1:]
mdf.train("links", study, model="lightgbm")
mdf.convert(mdf.train("links", study, model="network"), "onnx", out)
changed = [name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)]
wanted = json.loads(input())
on_loading = {library: [name, seen[library].get(name)] for library, (name, _) in wanted.items()}
print(json.dumps([changed, on_loading]))
"""


def test_training_and_converting_leave_the_environment_as_it_was(simulated, tmp_path):
    for library in ("jax", "onnx"):
        pytest.importorskip(library)
    ours = {name for name, _ in SET_WHILE_LOADING.values()}
    unset = {name: value for name, value in os.environ.items() if name not in ours | LIBRARIES_OWN}
    printed = subprocess.check_output(
        [sys.executable, "-c", TRAIN_AND_CONVERT, simulated.study.path, tmp_path / "model.onnx"],
        input=json.dumps(SET_WHILE_LOADING).encode(),
        env=unset | {"KERAS_HOME": str(tmp_path)},
    )
    changed, on_loading = json.loads(printed)
    assert set(changed) - LIBRARIES_OWN == set()
    assert {library: tuple(variable) for library, variable in on_loading.items()} == SET_WHILE_LOADING


def test_variables_are_put_back_even_after_an_error(monkeypatch):
    monkeypatch.setenv("MDF_TEST_SET", "mine")
    before = dict(os.environ)
    with pytest.raises(ImportError), environment_while_loading(MDF_TEST_SET="1", MDF_TEST_UNSET="2"):
        assert (os.environ["MDF_TEST_SET"], os.environ["MDF_TEST_UNSET"]) == ("1", "2")
        raise ImportError
    assert dict(os.environ) == before
