"""The vendor's options: each is modelled, harmless, or warned of."""

import dataclasses
import enum
import warnings
from pathlib import Path

import numpy as np
import pytest

import ipusim
import popart
import popdist
import popxl
from ipusim import _compile, _session_options
from ipusim._library import decode, lib


@pytest.fixture(autouse=True)
def no_vendor_variables(monkeypatch):
    for name in ("POPLAR_ENGINE_OPTIONS", "POPART_LOG_LEVEL", "POPDIST_NUM_TOTAL_REPLICAS"):
        monkeypatch.delenv(name, raising=False)


def translate(options):
    device = popart.DeviceManager().acquireAvailableDevice()
    return _compile.translate(options, _session_options.explicit_options(), device)


def another(value):
    if dataclasses.is_dataclass(value):
        name = dataclasses.fields(value)[0].name
        return dataclasses.replace(value, **{name: another(getattr(value, name))})
    if isinstance(value, enum.Enum):
        return next(other for other in type(value) if other is not value)
    others = {bool: not value, str: "other", list: [1], set: {"other"}, dict: {"key": "other"}}
    return others[type(value)] if type(value) in others else value + 1


@pytest.mark.parametrize("section", [_session_options.Harmless, _session_options.NotModelled])
def test_options_warn_exactly_if_they_are_not_modelled(section):
    for field in dataclasses.fields(section):
        options = _session_options.explicit_options()
        setattr(options, field.name, another(getattr(options, field.name)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            translate(options)
        named = [f"model {field.name}:" in str(warning.message) for warning in caught]
        assert named == ([True] if section is _session_options.NotModelled else []), field.name


@pytest.mark.parametrize(
    ("name", "value", "ours", "text"),
    [
        ("partialsTypeMatMuls", "half", "partials", "half"),
        ("enableStochasticRounding", True, "stochastic-rounding", "true"),
        ("numIOTiles", 32, "io-tiles", "32"),
        ("replicatedGraphCount", 4, "replicas", "4"),
        ("matmulOptions", {"availableMemoryProportion": "0.2"}, "memory-proportion", "0.2"),
        ("engineOptions", {"debug.nanOverflowMode": "true"}, "nan-on-overflow", "true"),
    ],
)
def test_modelled_options_become_ours(name, value, ours, text):
    options = _session_options.explicit_options()
    setattr(options, name, value)
    translated = translate(options)
    assert decode(lib.ipu_options_get(translated.handle, ours.encode())) == text


def test_what_is_not_modelled_warns_once_at_the_users_line_and_shows_in_every_profile(monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"autoReport.outputArchive": "true"}')
    ir = popxl.Ir()
    options = ir._pb_ir.getSessionOptions()
    options.engineOptions["opt.enableInlining"] = "false"
    options.batchSerializationSettings.factor = 2
    expected = [
        'engineOptions["opt.enableInlining"]',
        'engineOptions["autoReport.outputArchive"]',
        "batchSerializationSettings",
    ]
    with pytest.warns(ipusim.NotModelledWarning) as caught:
        sessions = [popxl.Session(ir, "ipu_hw") for _ in range(2)]
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert [session._program.profile()["not_modelled"] for session in sessions] == [expected] * 2


def test_the_manual_names_the_options_that_are_modelled():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    assert [
        field.name
        for field in dataclasses.fields(_session_options.Modelled)
        if f"`{field.name}`" not in manual
    ] == []


def test_wrong_options_are_errors():
    options = popart.SessionOptions()
    with pytest.raises(AttributeError, match="did you mean 'numIOTiles'"):
        options.numIoTiles = 32
    with pytest.raises(AttributeError, match="no option 'facter'"):
        options.batchSerializationSettings.facter = 2
    with pytest.raises(TypeError, match="enableStochasticRounding"):
        options.enableStochasticRounding = "false"
    options.partialsTypeMatMuls = "quarter"
    with pytest.raises(popart.popart_exception, match=r"partialsTypeMatMuls: .*half or float"):
        translate(options)
    with pytest.raises(popart.popart_exception, match="'numIpus' is not an option"):
        popart.DeviceManager().createIpuModelDevice({"numIpus": 2})


def test_the_log_follows_its_level(monkeypatch, capsys):
    monkeypatch.setattr("ipusim._log._chosen_levels", {})
    log = popart.getLogger()
    log.info("hidden")
    log.warn("first")
    monkeypatch.setenv("POPART_LOG_LEVEL", "INFO")
    log.info("second")
    log.setLevel("OFF")
    log.critical("hidden")
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == ["first", "second"]


def test_popdist_is_one_instance(monkeypatch):
    assert not popdist.isPopdistEnvSet() and popxl.Ir(replication="popdist").replication_factor == 1
    monkeypatch.setenv("POPDIST_NUM_TOTAL_REPLICAS", "4")
    popdist.init()
    assert popdist.isPopdistEnvSet() and (popdist.getInstanceIndex(), popdist.getNumInstances()) == (0, 1)
    assert popxl.Session(popxl.Ir(replication="popdist"), "ipu_hw")._device.numIpus == 4
    assert [popdist.execute_on_instances({index}, abs, -2) for index in (0, 1)] == [2, None]
    monkeypatch.setenv("POPDIST_NUM_LOCAL_REPLICAS", "3")
    with pytest.raises(ipusim.Error, match="equal shares"):
        popxl.Ir(replication="popdist")


def test_the_partials_of_matmuls_and_of_convolutions_are_separate():
    def cycles(**settings):
        ir = popxl.Ir()
        for name, value in settings.items():
            setattr(ir._pb_ir.getSessionOptions(), name, value)
        with ir.main_graph:
            x, w = (popxl.variable(np.ones(s, np.float16)) for s in ((1, 64, 16, 16), (64, 64, 3, 3)))
            y = popxl.ops.conv(x, w)
            popxl.ops.host_store(popxl.d2h_stream(y.shape, y.dtype), y)
        with popxl.Session(ir, popart.DeviceManager().acquireAvailableDevice(tilesPerIpu=4)) as session:
            session.run()
        return session._pb_session.getCycleCount()

    assert (
        cycles(convolutionOptions={"partialsType": "half"}) < cycles() == cycles(partialsTypeMatMuls="half")
    )
