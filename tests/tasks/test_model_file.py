import io
import json
import random
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from tests.tasks.format_1.make import FOLDER, MODELS, commuters, sample

STORED = [f"{task}-{name}" for task, names in MODELS.items() for name in names]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return commuters(tmp_path_factory.mktemp("commuters") / "study")


def stored(name):
    if name.endswith("network"):
        pytest.importorskip("jax")
    return FOLDER / f"{name}.mdf"


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def zipped(files, target=None):
    with zipfile.ZipFile(content := target or io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            if member is not None:
                archive.writestr(name, member)
    return target or content.getvalue()


def refusal(files, tmp_path):
    with pytest.raises(mdf.MdfError, match=r"damaged\.mdf .*is damaged") as refused:
        mdf.load_model(zipped(files, tmp_path / "damaged.mdf"))
    return str(refused.value)


@pytest.mark.parametrize("name", STORED)
def test_a_model_of_format_1_predicts_as_it_did_and_a_copy_has_no_places(name, study, tmp_path):
    model, expected = mdf.load_model(stored(name)), pl.read_parquet(FOLDER / f"{name}.parquet")
    predictions = mdf.predict(model, study)
    if name == "pcars-lightgbm":  # it is now given fitted places; pcars/test_places.py gives it the old cells
        expected = sample(predictions)
    assert_frame_equal(sample(predictions), expected, abs_tol=1e-4)
    has_places = model.task in ("apps", "context")
    assert any("holds the coordinates" in note for note in predictions.notes) == has_places

    model.save(copy := tmp_path / "copy")
    assert json.loads(members(copy)["model.json"])["format_version"] == 2
    assert "places.zip" not in members(copy) and not mdf.load_model(copy).notes
    if model.task != "apps":  # whose places now come from each moment's past
        assert_frame_equal(sample(mdf.predict(copy, study)), expected, abs_tol=1e-4)


@pytest.mark.parametrize("name", ["apps-deepapp", "context-lightgbm", "pcars-lightgbm", "links-lightgbm"])
def test_any_change_to_a_member_is_named(name, tmp_path):
    mdf.load_model(stored(name)).save(tmp_path / "whole")
    files = members(tmp_path / "whole")
    for member, content in files.items():
        for damaged in (
            None,
            b"",
            content[: len(content) // 2],
            content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        ):
            message = refusal(files | {member: damaged}, tmp_path)
            assert member in message or member == "model.json"
    clutter = {"__MACOSX/._agent.npz": b"Finder's", ".DS_Store": b""}
    assert mdf.load_model(zipped(files | clutter, tmp_path / "zipped again")).task == name.split("-")[0]


@pytest.mark.parametrize("name", [name for name in STORED if not name.endswith("network")])
def test_a_cut_or_missing_member_of_format_1_is_refused(name, tmp_path):
    files = members(stored(name))
    for member, content in files.items():
        is_optional = member == "places.zip" or (name, member) == ("pcars-lightgbm", "trees.txt")
        for damaged in (b"", content[: len(content) // 8], b"text", *([] if is_optional else [None])):
            refusal(files | {member: damaged}, tmp_path)


@pytest.mark.parametrize(
    ("name", "member", "array", "change"),
    [
        ("apps-deepapp", "agent.npz", "weights/actor.from_rows.kernel", lambda a: a[:5]),
        ("apps-deepapp", "agent.npz", "weights/critic.preconditioner", lambda a: a * np.nan),
        ("context-tree", "0/arrays.npz", "left", lambda a: a.clip(max=0)),  # a loop
        ("context-tree", "inputs.npz", "columns", lambda a: a + 1000),
        ("context-logistic", "0/arrays.npz", "coefficients", lambda a: a.astype(str)),
        ("pcars-tree", "tree.npz", "children", lambda a: a.clip(max=0)),
        ("pcars-frequent", "tally.npz", "app", lambda a: a + 2**40),
        ("pcars-fm", "factors.npz", "askers", lambda a: a[:-3]),
    ],
)
def test_weights_of_format_1_that_do_not_fit_are_refused(name, member, array, change, tmp_path):
    files = members(stored(name))
    arrays = dict(np.load(io.BytesIO(files[member])))
    np.savez(content := io.BytesIO(), **arrays | {array: change(arrays[array])})
    refusal(files | {member: content.getvalue()}, tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"left_child=\d", "left_child=0"),  # a loop
        (r"split_feature=\d+ \d+", "split_feature=99 99"),
        (r"num_leaves=\d+", "num_leaves=99"),
        (r"decision_type=2", "decision_type=1"),  # a set of categories that is not there
        (r"num_class=1", "num_class=0"),
        (r"tree_sizes=\d", "tree_sizes=9"),
        (r"leaf_value=", "leaf_valve="),
    ],
)
def test_altered_trees_of_format_1_never_reach_lightgbm(old, new, tmp_path, monkeypatch):
    files = members(stored("pcars-lightgbm"))
    reached = []
    monkeypatch.setattr("lightgbm.Booster", lambda **given: reached.append(given))
    refusal(files | {"trees.txt": re.sub(old, new, files["trees.txt"].decode(), count=1)}, tmp_path)
    assert not reached


def test_trees_that_windows_wrote_in_format_1_open(study, tmp_path):
    files = members(stored("links-lightgbm"))
    file = zipped(files | {"trees.txt": files["trees.txt"].replace(b"\n", b"\r\n")}, tmp_path / "model")
    assert_frame_equal(sample(mdf.predict(file, study)), pl.read_parquet(FOLDER / "links-lightgbm.parquet"))


@pytest.mark.parametrize("name", ["apps-deepapp", "context-tree", "pcars-frequent", "links-lightgbm"])
def test_a_description_of_format_1_with_a_value_of_the_wrong_type_is_refused(name, tmp_path):
    files = members(stored(name))
    whole = json.loads(files["model.json"])
    for key in whole:
        refusal(files | {"model.json": json.dumps(whole | {key: [1.5]})}, tmp_path)
    for key in whole["definition"].keys() - {"importances"}:  # which is for people to read
        changed = whole | {"definition": whole["definition"] | {key: [1.5]}}
        refusal(files | {"model.json": json.dumps(changed)}, tmp_path)


def test_deep_and_huge_files_are_refused(tmp_path):
    files, zeros = members(stored("pcars-frequent")), bytes(70 * 2**20)
    refusal({"model.json": "[" * 100_000 + "]" * 100_000}, tmp_path)
    assert "250 times its size" in refusal(files | {"tally.npz": zeros}, tmp_path)
    assert "250 times its size" in refusal(files | {"tally.npz": zipped({"app.npy": zeros})}, tmp_path)


def test_every_program_names_a_damaged_model(study, cli, tmp_path):
    file = zipped(members(stored("apps-deepapp")) | {"agent.npz": b"PK"}, tmp_path / "cut.mdf")
    for arguments in (
        ("predict", file, study.path, "--out", tmp_path / "rows.csv"),
        ("convert", file, "--to", "onnx", "--out", tmp_path / "model.onnx"),
    ):
        result = cli(*arguments)
        assert result.code == 1 and "cut.mdf is not an mdf model, or is damaged" in result.err


@pytest.mark.parametrize(("to", "old"), [("onnx", "apps.onnx"), ("litert", "apps.tflite")])
def test_an_older_converted_model_runs_and_a_damaged_one_is_refused(to, old, tmp_path):
    for module in ("jax", {"litert": "ai_edge_litert"}.get(to, to)):
        pytest.importorskip(module)
    from mdf.conversion.agent import ExportedAgent

    new = mdf.convert(stored("apps-deepapp"), to, tmp_path / "new").path
    answers = []
    for agent in (ExportedAgent(FOLDER / old), ExportedAgent(new)):
        agent.observe("ann", "mail", 0, 0)
        answers.append(agent.decide("ann", 1, 1).scores["mail"])
    assert answers[0] == pytest.approx(answers[1], abs=1e-6)

    whole, older = new.read_bytes(), (FOLDER / old).read_bytes()
    places = random.Random(0).sample(range(len(whole)), 30)
    # The words that lead to the checksum are the one part that it cannot guard.
    places = [at for at in places if not 0 <= at - whole.index(b'"format_version"') < 100]
    for content in (
        *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places),
        *(b"", whole[:-1], older[: len(older) // 2]),
        *(older.replace(key, key.upper()) for key in (b'"inputs"', b'"goal"', b'"context_features"')),
    ):
        (tmp_path / "damaged").write_bytes(content)
        with pytest.raises(mdf.MdfError, match="damaged is not a converted mdf model, or is damaged"):
            ExportedAgent(tmp_path / "damaged")
