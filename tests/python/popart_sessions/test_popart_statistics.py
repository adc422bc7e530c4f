"""Variables that the model itself updates, and placements that cannot work."""

import numpy as np
import pytest
from sessions_support import ROWS, WIDTH, Model, assert_close, batches, run

import popart

PIPELINE = {
    "virtualGraphMode": popart.VirtualGraphMode.Manual,
    "enablePipelining": True,
    "accumulationFactor": 4,
    "ipus": 2,
}


class Normalised(Model):
    """A batch norm of x, 2 x and so on, one on each of `ipus`. They all have the same statistics."""

    def __init__(self, ipus, scales_by_mean=False):
        self.builder = b = popart.Builder()
        x = b.addInputTensor("FLOAT", [ROWS, WIDTH, 1], "x")
        names = ("scale", "bias", "mean", "variance")
        weights = [b.addInitializedInputTensor(np.ones(WIDTH, np.float32), name) for name in names]
        self.y = x
        for factor, ipu in enumerate(ipus, 1):
            with b.virtualGraph(ipu):
                norm = b.aiOnnx.batchnormalization(
                    [b.aiGraphcore.scale([x], factor), *weights], 5, momentum=0.75
                )
                self.y = b.aiOnnx.add([self.y, norm[0]])
                if scales_by_mean:
                    self.y = b.aiOnnx.mul([self.y, "mean"])
        with b.virtualGraph(1):
            self.loss = b.aiGraphcore.l1loss([self.y], 1.0)

    def trained(self, name, x, **fields):
        session = self.ready(optimizer=popart.ConstSGD(0.1), **fields)
        run(session, x)
        session.weightsToHost()
        value = np.empty(WIDTH, np.float32)
        session.readWeights(popart.PyWeightsIO({name: value}))
        return value


def running_mean(inputs):
    mean = np.ones(WIDTH)
    for x in inputs:
        mean = 0.75 * mean + 0.25 * x.mean(0)
    return mean


@pytest.mark.parametrize("fields", [{"accumulationFactor": 4}, PIPELINE])
def test_each_use_of_a_batch_norm_updates_its_statistics(fields):
    x = batches(4)
    expected = running_mean(factor * batch for batch in x for factor in (1, 2))
    assert_close(Normalised([0, 0]).trained("mean", x, **fields), expected)


def test_a_pipeline_loses_no_update_of_a_statistic_that_the_backward_pass_reads():
    model, x = Normalised([0], scales_by_mean=True), batches(4)
    assert_close(model.trained("mean", x, **PIPELINE), running_mean(x))
    assert_close(model.trained("scale", x, **PIPELINE), model.trained("scale", x, accumulationFactor=4))


def test_stages_cannot_share_statistics():
    with pytest.raises(popart.popart_exception, match=r"stage 0 reads 'mean', but Batch.* stage 1"):
        Normalised([0, 1]).trained("mean", batches(4), **PIPELINE)


def test_the_statistics_of_replicas_are_not_mixed_by_sharding():
    x = batches(2)
    location = popart.TensorLocation(popart.TensorStorage.OffChip, popart.ReplicatedTensorSharding.On)
    settings = popart.TensorLocationSettings(location, 1, 1)
    mean = Normalised([0]).trained("mean", x, replicatedGraphCount=2, weightTensorLocationSettings=settings)
    assert_close(mean, running_mean(x[:1]))


def test_an_op_on_an_ipu_that_is_not_there_is_named():
    with pytest.raises(popart.popart_exception, match=r"MatMul .*sessions_support.py.* virtual graph 1"):
        Model().ready(virtualGraphMode=popart.VirtualGraphMode.Manual)


def test_a_return_to_an_earlier_ipu_names_the_stages_that_were_assumed():
    with pytest.raises(popart.popart_exception, match=r"is in stage 1, and Add .* in stage 0"):
        Normalised([1, 0]).session(**{**PIPELINE, "accumulationFactor": 1})


def test_a_phase_too_high_to_have_a_backward_phase_is_refused():
    model = Model()
    with model.builder.executionPhase(2**30 + 1):
        model.y = model.builder.aiOnnx.relu([model.y])
    with pytest.raises(popart.popart_exception, match="__execution_phase"):
        model.session()
