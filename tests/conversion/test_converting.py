import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

import mdf
from mdf._utils.errors import MdfError
from mdf._utils.extras import import_keras
from mdf.conversion.exported import FORMATS, Exported
from mdf.conversion.graph import Graph
from mdf.conversion.tracing import trace
from mdf.tasks import convert as converting
from mdf.tasks.registry import task_named
from mdf.tasks.training import TrainedModel

for module in ("jax", "onnx", "ai_edge_litert"):
    pytest.importorskip(module)
keras = import_keras()

START = datetime(2024, 3, 4, tzinfo=UTC)


def both(model, folder):
    for to in FORMATS:
        mdf.convert(model, to, folder / to)
        yield Exported.load(folder / to), (folder / to).read_bytes()


def classifier(inputs, outputs, activation, seed=0):
    """A `Network` with the paper's layers and random weights, batch statistics included."""
    from mdf.models.network import Network

    layers, random = keras.layers, np.random.default_rng(seed)
    hidden = [
        layers.Dense(6, "relu", kernel_initializer="zeros"),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
    ]
    last = layers.Dense(outputs, activation, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((inputs,)), *hidden, last])
    model.set_weights([random.uniform(-0.5 * (w.ndim > 1), 0.5, w.shape) for w in model.get_weights()])
    return Network(model)


@pytest.fixture(scope="module")
def links():
    model = SimpleNamespace(features=["physical", "spatial"], network=classifier(2, 1, "sigmoid"))
    return TrainedModel(
        "links", "network", SimpleNamespace(model=model, relation="contacts", is_forecast=True), {}
    )


@pytest.mark.parametrize("to", FORMATS)
def test_each_runtime_computes_a_graph_worked_by_hand(to):
    graph = Graph()
    filled = graph.filled(graph.input("x", (None, 2)), [5, 6])
    hidden = graph.each("relu", graph.dense(filled, np.array([[1, -1, 0], [2, 0, 1]]), [0, 2, -3]))
    graph.outputs = {"hidden": hidden, "total": graph.sum(hidden, 1)}
    metadata, run = FORMATS[to].load(FORMATS[to].write(graph, {"note": "é"}))
    outputs = run(x=np.array([[1, 2], [np.nan, -np.inf]], np.float32))
    assert outputs["hidden"].tolist() == [[5, 1, 0], [17, 0, 3]]
    assert outputs["total"].tolist() == [6, 20]
    assert metadata == {"note": "é"}


def test_a_links_model_converts_from_its_file_by_the_command(cli, make_study, tmp_path):
    rows = [
        {"participant": f"person{a}", "other": f"person{b}", "time": START + timedelta(days=day)}
        for day in range(4)
        for a in range(9)
        for b in range(a)
        if (a + b + day // 3) % 3 == 0
    ]
    study, out = make_study(contacts=rows), tmp_path / "new" / "links.onnx"
    model = mdf.train("links", study, tmp_path / "model", model="network", options={"settings": "epochs=2"})
    run = cli("convert", tmp_path / "model", "--to", "ONNX", "--out", out)
    assert run.code == 0 and "differs from Keras by at most" in run.out
    assert list(out.parent.iterdir()) == [out] and b"person" not in out.read_bytes()
    exported = Exported.load(out)
    assert exported.description["definition"]["features"] == ["physical"]
    expected = model.predictor.model.network.predict(np.array([[0.3], [0]]))
    assert exported.run(features=[[0.3], [np.nan]])["score"] == pytest.approx(expected, abs=1e-5)


def test_a_pcars_model_scores_as_for_a_newcomer_and_forgets_everyone(make_study, tmp_path, monkeypatch):
    from mdf.tasks.pcars.models.network import SampleNetwork

    monkeypatch.setattr(SampleNetwork, "DEFAULTS", replace(SampleNetwork.DEFAULTS, hidden_units=8, epochs=3))
    events = [
        {"participant": f"person{n % 2}", "time": START + timedelta(hours=5 * n), "app": f"app{n % 5}"}
        for n in range(40)
    ]
    model = mdf.train("pcars", make_study(app_events=events), model="network")
    contexts = model.predictor.vocabulary.contexts
    stated = dict(value.split("=") for value in model.predictor.vocabulary.values)
    assert contexts and set(stated) == set(contexts)
    ranked = model.predictor.recommend(at=START, timezone="UTC", context=stated).rows
    table, (apps, _, people, _) = (
        model.predictor.model.network.model.get_weights()[0],
        model.predictor.model.codes,
    )
    for exported, content in both(model, tmp_path):
        definition = exported.description["definition"]
        rows = [stated | {"app": app, "category": definition["categories"][app]} for app in ranked["app"]]
        codes = [
            [definition["codes"][name].get(row[name], 0) for name in definition["features"]] for row in rows
        ]
        assert exported.run(codes=codes)["score"][:, 0] == pytest.approx(ranked["score"].to_numpy(), abs=1e-5)
        assert table[apps[0]].tobytes() in content and b"person" not in content
        assert not any(table[code].tobytes() in content for code in people[:2])


@pytest.mark.parametrize("to", FORMATS)
def test_a_file_that_differs_from_keras_is_not_kept(to, links, tmp_path, monkeypatch):
    def export(predictor, random):
        plan = task.export(predictor, random)
        plan.graph.outputs["score"] = plan.graph.each("add", plan.graph.outputs["score"], 0.001)
        return plan

    task = task_named("links")
    monkeypatch.setattr(converting, "task_named", lambda _: replace(task, export=export))
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(MdfError, match=r"differs from Keras by 0\.001"):
        mdf.convert(links, to, tmp_path / "out")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_unknown_layer_is_named():
    graph, model = Graph(), keras.Sequential([keras.Input((2,)), keras.layers.UnitNormalization()])
    with pytest.raises(MdfError, match="UnitNormalization layer"):
        trace(graph, model, [graph.input("x", (None, 2))])


def test_mistakes_get_a_message_and_write_nothing(cli, make_study, tmp_path):
    events = [
        {"participant": "a", "time": START + timedelta(hours=n), "app": f"app{n % 2}"} for n in range(9)
    ]
    model = tmp_path / "model"
    mdf.train("pcars", make_study(app_events=events), model, model="popular")
    before = model.read_bytes()
    for source, to, out, message in [
        (model, "onnx", "a.onnx", "is the pcars model popular, and only Keras models convert"),
        (model, "onxx", "a.onnx", "Did you mean 'onnx'?"),
        (model, "litert", "a.onnx", "not named like a litert file"),
        (model, "onnx", "model", "the model itself"),
        (tmp_path / "absent", "onnx", "a.onnx", "does not exist"),
    ]:
        run = cli("convert", source, "--to", to, "--out", tmp_path / out)
        assert run.code == 1 and message in run.err
    with pytest.raises(MdfError, match=r'mdf.train\("pcars", study, model="network"\)'):
        mdf.convert(model, "onnx", tmp_path / "a.onnx")
    with pytest.raises(MdfError, match="argument to takes text"):
        mdf.convert(model, None, tmp_path / "a.onnx")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("to", FORMATS)
def test_newer_damaged_and_foreign_files_and_wrong_inputs_are_refused(to, links, tmp_path, monkeypatch):
    file = mdf.convert(links, to, tmp_path / "out").path
    for inputs in ({"features": [[1, 2, 3]]}, {"feature": [[1, 2]]}, {"features": np.empty((0, 2))}):
        with pytest.raises(MdfError, match=r"takes \{'features': \[None, 2\]\}"):
            Exported.load(file).run(**inputs)
    whole, graph = (
        file.read_bytes(),
        task_named("links").export(links.predictor, np.random.default_rng(0)).graph,
    )
    for content, message in [
        (FORMATS[to].write(graph, {"mdf": json.dumps({"format_version": 2})}), "from a newer mdf"),
        (FORMATS[to].write(graph, {}), "not a converted mdf model"),
        (whole[: len(whole) // 2], "damaged"),
        (b"", "damaged"),
    ]:
        file.write_bytes(content)
        with pytest.raises(MdfError, match=message):
            Exported.load(file)


def test_telemetry_is_off_while_onnxruntime_is_imported_and_the_environment_is_kept(links, tmp_path):
    script = (
        "import os, sys\n"
        "def watch(event, arguments):\n"
        "    if event == 'import' and arguments[0].startswith('onnxruntime'):\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'))\n"
        "sys.addaudithook(watch)\n"
        "from mdf.conversion.exported import Exported\n"
        "before = dict(os.environ)\n"
        "Exported.load(sys.argv[1])\n"
        "assert dict(os.environ) == before"
    )
    command = [sys.executable, "-c", script, mdf.convert(links, "onnx", tmp_path / "out").path]
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert set(subprocess.check_output(command, env=env, text=True).split()) == {"1"}
