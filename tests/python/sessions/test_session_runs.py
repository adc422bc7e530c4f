"""popxl.Session: devices, contexts, the arrays of a run, and stopping one."""

import signal
import threading

import numpy as np
import pytest

import ipusim
import popart
import popxl
from popxl import ops


def adder(shape=(3,), dtype=popxl.float32, transfers=1, replicas=1):
    """y = x + 1, for each transfer."""
    ir = popxl.Ir(replication=replicas)
    ir.num_host_transfers = transfers
    with ir.main_graph:
        x, y = popxl.h2d_stream(shape, dtype, "x"), popxl.d2h_stream(shape, dtype, "y")
        ops.repeat(ir.create_graph(lambda: ops.host_store(y, ops.host_load(x) + 1)), transfers)
    return ir, x, y


def on_ipus(count):
    ir = popxl.Ir()
    with ir.main_graph:
        value = popxl.variable(1.0) + 1
        if count > 1:
            value = value.copy_to_ipu(count - 1)
        with popxl.ipu(count - 1):
            ops.host_store(popxl.d2h_stream((), popxl.float32), value + 1)
    return ir


@pytest.mark.parametrize("device", ["ipu_hw", "ipu_model"])
@pytest.mark.parametrize(
    ("transfers", "replicas", "shape"), [(1, 1, ()), (4, 1, (4,)), (1, 2, (2,)), (4, 2, (4, 2))]
)
def test_arrays_have_an_axis_for_transfers_and_for_replicas(device, transfers, replicas, shape):
    ir, x, y = adder(transfers=transfers, replicas=replicas)
    data = np.random.default_rng(0).random((*shape, 3), np.float32)
    with popxl.Session(ir, device) as session:
        np.testing.assert_array_equal(session.run({x: data})[y], data + 1, strict=True)


@pytest.mark.parametrize(
    ("description", "override", "runner"),
    [
        ("cpu", None, "cpu"),
        ("ipu_model", None, "sim"),
        ("ipu_hw", None, "sim"),
        ("cpu", "sim", "sim"),
        ("ipu_hw", "cpu", "cpu"),
    ],
)
def test_the_environment_chooses_what_runs_but_not_what_is_believed(
    description, override, runner, monkeypatch
):
    if override:
        monkeypatch.setenv("IPUSIM_DEVICE", override)
    session = popxl.Session(on_ipus(1), description)
    assert session._program.profile()["device"] == runner
    assert (session._device.type is popart.DeviceType.Cpu) == (description == "cpu")


def test_devices_must_have_enough_ipus():
    assert popxl.Session(on_ipus(3), "ipu_hw")._device.numIpus == 4
    with pytest.raises(ValueError, match="For a cpu device, multiple devices"):
        popxl.Session(on_ipus(2))
    with pytest.raises(ValueError, match="Incorrect device type provided: gpu"):
        popxl.Session(on_ipus(1), "gpu")
    with pytest.raises(popart.popart_exception, match="needs 3 IPUs, but its device has 2"):
        popxl.Session(on_ipus(3), popart.DeviceManager().acquireAvailableDevice(2))


def test_only_hardware_refuses_what_does_not_fit(monkeypatch):
    ir, x, y = adder((1 << 18,))
    manager = popart.DeviceManager()
    with pytest.raises(popart.OutOfMemoryException, match="Out of memory") as raised:
        popxl.Session(ir, manager.acquireAvailableDevice(tilesPerIpu=1))
    assert isinstance(raised.value, ipusim.DoesNotFitError)
    with popxl.Session(ir, manager.createIpuModelDevice({"tilesPerIPU": 1})) as session:
        assert session.run({x: np.zeros(1 << 18)})[y].min() == 1
    assert session._program.profile()["tiles"] == 1
    monkeypatch.setenv("IPUSIM_ALLOW_OOM", "true")
    assert not popxl.Session(ir, manager.acquireAvailableDevice(tilesPerIpu=1))._program.profile()["fits"]


def test_contexts_nest_and_leave_an_attached_device_attached():
    ir = on_ipus(1)
    session = popxl.Session(ir, "ipu_hw")
    with pytest.raises(ValueError, match="Must be attached"):
        session.run()
    with session:
        with session:
            pass
        assert list(session.run().values()) == [3]
    assert not session.is_attached
    device = popart.DeviceManager().acquireAvailableDevice()
    with popxl.Session(ir, device) as session:
        pass
    assert list(session.run().values()) == [3]


def test_an_offline_device_is_replaced_while_attached(monkeypatch):
    monkeypatch.setenv("POPXL_OFFLINE_DEVICE", "ipu2")
    with popxl.Session(on_ipus(2), "ipu_hw") as session:
        assert list(session.run().values()) == [3]
    assert session._device.type is popart.DeviceType.OfflineIpu


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((3, 2, 3), "not large enough"),
        ((4, 3, 3), "replication_factor = 2"),
        ((4, 2), "Shape mismatch"),
        ((4, 2, 1, 3), "Shape mismatch"),
        ((), "Shape mismatch"),
    ],
)
def test_wrong_shapes_are_refused(shape, cause):
    ir, x, _ = adder(transfers=4, replicas=2)
    with popxl.Session(ir, "ipu_hw") as session, pytest.raises(ValueError, match=cause):
        session.run({x: np.zeros(shape, np.float32)})


def test_inputs_are_converted_only_where_no_meaning_is_lost():
    ir, x, y = adder((2,), popxl.uint32)
    with popxl.Session(ir) as session:
        assert session.run({x: [1, 2**32 - 2]})[y].tolist() == [2, 2**32 - 1]
        assert session.run({x: np.arange(4, dtype=">u4")[::2]})[y].tolist() == [1, 3]
        for data, cause in (
            ([1.5, 2], "holds float64"),
            ([-1, 2], "cannot hold"),
            (np.array(["a", "b"]), "holds <U1"),
        ):
            with pytest.raises(popart.popart_exception, match=cause):
                session.run({x: data})
        with pytest.raises(popart.popart_exception, match="not int64"):
            session.run({x: np.array([1, 2])}, downcast_inputs=False)
        with pytest.raises(ValueError, match=r"(?s)Unexpected/Missing input.*Missing: .*\[x "):
            session.run()


def test_outputs_go_into_the_callers_arrays():
    ir, x, y = adder((2,), transfers=2)
    inputs = {x: [[1.0, 2], [3, 4]]}
    with popxl.Session(ir) as session:
        for array in np.full((3, 2), 9, np.float32), np.full((2, 3), 9, np.float64).T:
            session.run_with_outputs(inputs, {y: array})
            assert array.tolist() == [[2, 3], [4, 5], [9, 9]]
        with pytest.raises(popart.popart_exception, match="holds float16"):
            session.run_with_outputs(inputs, {y: np.zeros((2, 2), np.float16)})
        with pytest.raises(popart.popart_exception, match="read-only"):
            session.run_with_outputs(inputs, {y: np.broadcast_to(np.float32(0), (2, 2))})


def test_later_edits_do_not_reach_a_session():
    ir, x, y = adder()
    session = popxl.Session(ir, "ipu_hw")
    ir.num_host_transfers = 5
    with ir.main_graph:
        late = popxl.variable(1.0, name="late")
        ops.host_store(y, ops.host_load(popxl.h2d_stream((3,), popxl.float32)) + late)
    with session:
        assert session.run({x: [1, 2, 3]})[y].tolist() == [2, 3, 4]
        with pytest.raises(ValueError, match="late was not in"):
            session.get_tensor_data(late)


def test_an_ambiguous_order_is_refused_unless_the_option_is_off():
    ir = popxl.Ir()
    with ir.main_graph:
        w = popxl.variable(1.0)
        ops.host_store(popxl.d2h_stream((), popxl.float32), w * 2)
        w += 1
    with pytest.raises(popart.popart_exception, match=r"^Inplacing ambiguity detected\."):
        popxl.Session(ir)
    ir._pb_ir.getSessionOptions().enableInplaceAmbiguityChecking = False
    with popxl.Session(ir) as session:
        assert list(session.run().values()) == [2]


def test_a_failed_run_is_an_application_error_and_the_session_lives_on():
    ir = popxl.Ir()
    with ir.main_graph:
        index = popxl.h2d_stream((), popxl.int32)
        loaded = ops.remote_load(popxl.remote_buffer((), popxl.float32, 2), ops.host_load(index))
        ops.host_store(popxl.d2h_stream((), popxl.float32), loaded)
    with popxl.Session(ir, "ipu_hw") as session:
        with pytest.raises(popart.poplar_application_runtime_error, match="7"):
            session.run({index: 7})
        assert list(session.run({index: 1}).values()) == [0]


def printing_session(passes):
    """It prints once, then counts to `passes`."""
    ir = popxl.Ir()
    with ir.main_graph:
        start = ops.print_tensor(popxl.variable(np.zeros(64, np.float32)), "start")
        (end,) = ops.repeat(ir.create_graph(lambda t: t + 1, start), passes, start)
        ops.host_store(popxl.d2h_stream(end.shape, end.dtype), end)
    return popxl.Session(ir, "ipu_hw")


class Terminal:
    def __init__(self, on_write):
        self.write = on_write

    def flush(self):
        pass


def test_an_exception_in_a_callback_comes_back_as_itself(monkeypatch, capsys):
    error = BrokenPipeError("the reader has gone")

    def refuse(_text):
        raise error

    with printing_session(2) as session:
        with monkeypatch.context() as patch:
            patch.setattr("sys.stderr", Terminal(refuse))
            with pytest.raises(BrokenPipeError) as raised:
                session.run()
            patch.setattr("sys.stderr", Terminal(lambda _text: session.run()))
            with pytest.raises(ipusim.Error, match="while it runs"):
                session.run()
        assert raised.value is error
        assert next(iter(session.run().values()))[0] == 2
    assert capsys.readouterr().err.startswith("start: [0.0")


def test_ctrl_c_stops_a_run_while_other_threads_go_on(monkeypatch):
    main = threading.get_ident()
    interrupter = threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT))
    monkeypatch.setattr("sys.stderr", Terminal(lambda _text: interrupter.ident or interrupter.start()))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), printing_session(2**31 - 1) as session:
            session.run()
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not session.is_attached


def test_threads_take_turns_at_a_session():
    ir, x, y = adder((1000,))
    results = {}

    def work(number):
        results[number] = {float(session.run({x: np.full(1000, number)})[y].mean()) for _ in range(50)}

    with popxl.Session(ir, "ipu_hw") as session:
        threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == {0: {1}, 1: {2}, 2: {3}}


def test_a_session_can_be_detached_by_hand_as_the_vendors_models_do():
    session = popxl.Session(on_ipus(1), "ipu_hw").__enter__()
    session._was_attached_stack.pop()
    session._device.detach()
    session._pb_session.setEngineIsLoaded(False)
    assert not session.is_attached
    with session:
        assert list(session.run().values()) == [3]
