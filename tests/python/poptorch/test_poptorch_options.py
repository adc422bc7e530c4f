"""Options as an object, and the device that they choose."""

import copy
import logging
import pickle

import numpy as np
import pytest
import torch
from poptorch_oracle import Calls

import ipusim
import poptorch
from poptorch import CommGroupType, ConnectionType, Options, OutputMode


def compiled(options, rows=1):
    model = poptorch.inferenceModel(Calls(lambda x: x + 1), options)
    model.compile(torch.ones(rows))
    return model


@pytest.mark.parametrize(
    "change",
    [
        lambda o: o.deviceIterations(2),
        lambda o: o.Training.gradientAccumulation(2),
        lambda o: o.Precision.enableStochasticRounding(True),
        lambda o: o.TensorLocations.numIOTiles(32),
        lambda o: o.anchorTensor("a", "b"),
        lambda o: o.enableProfiling("folder"),
    ],
)
def test_options_in_use_are_frozen_but_their_clone_is_not(change):
    options = Options()
    poptorch.inferenceModel(torch.nn.Identity(), options)
    before = repr(options)
    for frozen in (options, pickle.loads(pickle.dumps(options))):
        with pytest.raises(AttributeError, match="frozen"):
            change(frozen)
    for other in (options.clone(), copy.deepcopy(options)):
        change(other)
        assert repr(other) != before == repr(options)


def test_each_executor_resolves_the_default_output_mode_in_its_own_copy():
    options, model = Options(), torch.nn.Linear(1, 1)
    assert poptorch.trainingModel(model, options).options.output_mode == OutputMode.Final
    assert poptorch.inferenceModel(model, options).options.output_mode == OutputMode.All
    assert options.defaultOutputMode()


def test_wrong_names_and_types_are_refused_at_once():
    assert Options().deviceIterations(np.int64(3)).device_iterations == 3
    with pytest.raises(AssertionError, match="device_iterations"):
        Options().deviceIterations(2.5)
    with pytest.raises(AssertionError, match="did you mean 'device_iterations'"):
        Options().device_iteration = 2
    with pytest.raises(poptorch.Error, match="replicationFactor must be at least 1, not 0"):
        compiled(Options().replicationFactor(0))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("autoRecomputaton", 1, "Unknown PopART option .*did you mean 'autoRecomputation'"),
        ("batchSerializationSettings.factr", 1, "did you mean 'batchSerializationSettings.factor'"),
        ("nothing.at.all", 1, "Unknown PopART option"),
        ("autoRecomputation", 9, "autoRecomputation out of range"),
        ("enableOutlining", "yes", "Unknown value type str for option enableOutlining"),
        ("outlining", 1, "did you mean 'enableOutlining'"),
        ("num_io_tiles", 1, "did you mean 'numIOTiles'"),
        ("weightTensorLocationSettings.minElementsForReplicatedTensorShardng", 1, "Sharding'"),
        ("patterns", {"TiedGahter": True}, "did you mean 'TiedGather'"),
        ("patterns", {"Inplace": True}, "did you mean InPlace"),
        ("aliasZeroCopy", True, "implicit recomputation"),
    ],
)
def test_a_wrong_popart_option_is_named(name, value, message):
    options = Options()
    options._Popart.set(name, value)
    with pytest.raises(poptorch.Error, match=message):
        compiled(options)


def test_a_popart_option_that_is_not_modelled_warns_at_the_users_line():
    options = Options()
    options._Popart.set("decomposeGradSum", True)
    with pytest.warns(ipusim.NotModelledWarning, match="decomposeGradSum") as caught:
        compiled(options)
    assert caught[0].filename == __file__


def test_partials_and_dithering_keep_each_other():
    options = Options()
    options.Precision.setPartialsType(torch.half)
    options.Training.setConvolutionDithering(True)
    assert options._Popart.options["convolutionOptions"].keys() == {"partialsType", "enableConvDithering"}


def test_a_file_applies_whole_or_names_its_bad_line(tmp_path):
    file = tmp_path / "run.conf"
    file.write_text("# a comment\n\n deviceIterations(3)  # another\noutputMode(poptorch.OutputMode.Sum)\n")
    options = Options().loadFromFile(file)
    assert (options.device_iterations, options.output_mode) == (3, OutputMode.Sum)
    file.write_text("deviceIterations(5)\n\nreplicationFactor(2\n")
    with pytest.raises(poptorch.ConfigFileError, match=r"line 3 of run\.conf"):
        options.loadFromFile(file)
    assert options.device_iterations == 3


def test_the_environment_gives_defaults(monkeypatch):
    text = '{"outputMode": ["OutputMode.EveryN", 2], "Training.gradientAccumulation": 4, "logDir": "a.b"}'
    monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", text)
    options = Options()
    assert (options.output_mode, options.output_return_period) == (OutputMode.EveryN, 2)
    assert (options.Training.gradient_accumulation, options.log_dir) == (4, "a.b")
    for text in ("{", "[]", '{"deviceIteration": 2}'):
        monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", text)
        with pytest.raises(poptorch.Error, match="POPTORCH_DEFAULT_OPTIONS"):
            Options()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(CommGroupType.Consecutive, [1, 1, 2, 2]), (CommGroupType.Orthogonal, [1, 2, 1, 2])],
)
def test_the_replicas_of_an_input_group_read_the_same_rows(kind, expected):
    options = Options().replicationFactor(4).inputReplicaGrouping(2, kind)
    assert poptorch.inferenceModel(Calls(lambda x: x + 1), options)(torch.arange(2.0)).tolist() == expected


def test_the_log_goes_to_the_current_stderr(capsys):
    poptorch.setLogLevel("DEBUG")
    try:
        compiled(Options())
    finally:
        poptorch.setLogLevel(3)
    assert "[debug] poptorch.Options set device_iterations to value 1" in capsys.readouterr().err
    assert poptorch.logger.level == logging.WARNING
    with pytest.raises(ValueError, match="Unknown log level: LOUD"):
        poptorch.setLogLevel("LOUD")


def test_hardware_takes_a_power_of_two_of_ipus_and_at_most_64(capsys):
    with pytest.raises(poptorch.Error, match=r"replicationFactor is 3\..* a minimum of 4"):
        compiled(Options().replicationFactor(3), 3)
    with pytest.raises(poptorch.Error, match=r"Too many IPUs requested \(128\)"):
        compiled(Options().replicationFactor(128), 128)
    for options in (Options().autoRoundNumIPUs(), Options().useIpuModel(True)):
        assert compiled(options.replicationFactor(3), 3)(torch.ones(3)).tolist() == [2] * 3
    assert capsys.readouterr().err.count("Reserving 4 IPUs") == 1


def test_the_environment_asks_for_the_ipu_model(monkeypatch):
    assert poptorch.ipuHardwareVersion() == 2
    assert [poptorch.ipuHardwareIsAvailable(n) for n in (64, 3, 128)] == [True, False, False]
    monkeypatch.setenv("POPTORCH_SMALL_IPU_MODEL", "1")
    assert not poptorch.ipuHardwareIsAvailable()
    assert compiled(Options())._program.device.tilesPerIPU == 4
    assert compiled(Options().useIpuModel(False))._program.device.tilesPerIPU == 1472
    with pytest.raises(poptorch.Error, match="not supported for the IPU model"):
        compiled(Options().useOfflineIpuTarget())


def test_models_cannot_share_an_ipu_that_they_chose_by_id():
    first = compiled(Options().useIpuId(1))
    pair = compiled(Options().useIpuId(64).replicationFactor(2).connectionType(ConnectionType.OnDemand), 2)
    with pytest.raises(poptorch.Error, match="in use"):
        pair(torch.ones(2))
    first.destroy()
    assert pair(torch.ones(2)).tolist() == [2, 2]
    pair.destroy()
