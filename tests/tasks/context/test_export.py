from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.conversion.exported import FORMATS, Exported
from mdf.tasks import TrainedModel
from mdf.tasks.context import ContextPredictor
from mdf.tasks.context.data.coverage import FeatureCoverage
from mdf.tasks.context.data.inputs import InputLayout
from mdf.tasks.context.models.base import Majority
from mdf.tasks.context.pipeline import ContextPipeline

for module in ("jax", "onnx", "ai_edge_litert"):
    pytest.importorskip(module)


def random_network(seed):
    """The paper's layers for three features and two classes, with random weights and batch statistics."""
    from mdf.models.network import Network, keras
    from mdf.tasks.context.models.network import ContextNetwork

    layers, random = keras.layers, np.random.default_rng(seed)
    hidden = layers.Dense(6, "relu", kernel_initializer="zeros")
    last = layers.Dense(2, "softmax", kernel_initializer="zeros")
    stack = keras.Sequential(
        [keras.Input((3,)), hidden, layers.BatchNormalization(), layers.Dropout(0.5), last]
    )
    stack.set_weights([random.uniform(-0.5 * (w.ndim > 1), 0.5, w.shape) for w in stack.get_weights()])
    model = ContextNetwork()
    model.scale, model.network = np.array([[50, 0.5, 1], [2, 0.5, np.inf]], np.float32), Network(stack)
    return model


@pytest.mark.parametrize("several", [False, True])
def test_a_converted_model_takes_raw_features_with_gaps(several, tmp_path):
    models = [random_network(seed) for seed in range(1 + several)]
    seen = [np.array([0, 2])]  # the second class was never met
    if several:  # the last label always held
        models, seen = [*models, Majority()], [np.arange(2), np.arange(2), np.array([1])]
    pipeline = ContextPipeline(models, seen, np.arange(3), np.array([51, np.nan, 1], np.float32), 3, several)
    layout = InputLayout(["level", "still", "constant"], False, False, False)
    predictor = ContextPredictor(pipeline, layout, ["a", "b", "c"], FeatureCoverage(layout.features))
    rows = np.array([[49, 1, 1], [np.nan, np.nan, 7], [1e6, np.inf, np.nan]], np.float32)
    expected = predictor.classify(pl.DataFrame(rows, layout.features)).rows.select("p_a", "p_b", "p_c")
    for to in FORMATS:
        mdf.convert(TrainedModel("context", "network", predictor, {}), to, tmp_path / to)
        exported = Exported.load(tmp_path / to)
        found = exported.run(features=rows)["probabilities"]
        assert found == pytest.approx(expected.to_numpy(), abs=1e-5)
        assert found[:, 2 if several else 1].tolist() == [int(several)] * 3
        assert exported.description["definition"]["classes"] == ["a", "b", "c"]

    located = replace(predictor, layout=replace(layout, features=["latitude", "still", "gps_lon"]))
    with pytest.raises(mdf.MdfError, match="leave_out=latitude,gps_lon"):
        mdf.convert(TrainedModel("context", "network", located, {}), "onnx", tmp_path / "located")
