"""Loss scales that the IPU adjusts, and those that float16 cannot hold."""

import numpy as np
import pytest
from popart_training import Trainer, inputs, options_with, parameters, reference
from torch import optim

import popart

METHODS = popart.GradientTensorTrackingMethod


def sgd(scale):
    return popart.SGD({"lossScaling": (scale, False), "defaultMomentum": (0.5, True)})


def automatic(options, **fields):
    options.automaticLossScalingSettings = popart.AutomaticLossScalingSettings(enabled=True, **fields)
    return options


def assert_trained(trainer, batches):
    expected = reference(optim.SGD(parameters(), lr=0.1, momentum=0.5), batches)
    np.testing.assert_allclose(trainer.weights(), expected, atol=5e-3)


def test_the_scale_follows_the_largest_tracked_element():
    fields = {
        "toTrackTensors": ["w0"],
        "gradientTensorTrackingMethod": METHODS.GradientsOfUserSpecifiedTensors,
    }
    options = automatic(options_with(), binEdgeLocation=1e-3, **fields)
    trainer = Trainer(sgd(64), options, 10, ["finalLossScale", "Gradient___w0"], np.float16)
    seen = trainer.run(inputs(10, np.float16))
    ratios = seen["finalLossScale"][1:] / seen["finalLossScale"][:-1]
    largest = np.abs(seen["Gradient___w0"]).max((1, 2))[:-1]
    np.testing.assert_array_equal(ratios, np.where(largest < 65.504, 2, 0.5))
    assert set(ratios) == {0.5, 2}
    assert_trained(trainer, inputs(10)[:, None])


@pytest.mark.parametrize(
    "method", [METHODS.AllNonViewChangingGradientTensors, METHODS.ConvAndMatmulGradients]
)
def test_a_replicated_pipeline_adjusts_once_in_a_period(method):
    options = options_with(3, 2, virtualGraphMode=popart.VirtualGraphMode.Manual, enablePipelining=True)
    automatic(options, updatePeriod=2, gradientTensorTrackingMethod=method)
    trainer = Trainer(sgd(4), options, 4, ["finalLossScale"], np.float16)
    scales = trainer.run(inputs(24, np.float16))["finalLossScale"]
    np.testing.assert_array_equal(scales.reshape(4, 6), np.repeat([[4], [8], [8], [16]], 6, 1))
    assert_trained(trainer, np.split(inputs(24), 4))


def test_a_saved_model_resumes_the_scale_and_the_period(tmp_path):
    options, path = automatic(options_with(), updatePeriod=3), str(tmp_path / "saved.onnx")
    first = Trainer(sgd(4), options, 2, dtype=np.float16)
    first.run(inputs(2, np.float16))
    first.session.modelToHost(path)
    second = Trainer(sgd(4), options, 3, ["finalLossScale"], np.float16, path)
    np.testing.assert_array_equal(second.run(inputs(3, np.float16))["finalLossScale"], [8, 8, 16])


@pytest.mark.parametrize("is_automatic", [False, True])
def test_a_scale_beyond_float16_still_trains_correctly(is_automatic):
    options = automatic(options_with()) if is_automatic else options_with()
    trainer = Trainer(sgd(1e6), options, 2, dtype=np.float16)
    trainer.run(inputs(2, np.float16))
    assert_trained(trainer, inputs(2)[:, None])


def test_a_scale_beyond_float16_comes_down_whatever_the_gradients():
    options = automatic(options_with(), thresholdUpperCountProportion=1)
    trainer = Trainer(sgd(200_000), options, 4, ["finalLossScale"], np.float16)
    np.testing.assert_array_equal(trainer.run(inputs(4, np.float16))["finalLossScale"], [2e5, 1e5, 5e4, 5e4])


def test_an_unknown_tracked_tensor_is_refused():
    fields = {"gradientTensorTrackingMethod": METHODS.GradientsOfUserSpecifiedTensors}
    with pytest.raises(popart.popart_exception, match="do not exist in the model: w7"):
        Trainer(sgd(4), automatic(options_with(), toTrackTensors=["w0", "w7"], **fields), dtype=np.float16)
