"""Failures on one IPU, programs side by side, and forked processes."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ipusim
import poptorch
import popxl
from forking import exit_code_of
from popxl import ops
from small_jobs import JOBS, PopTorchJob, PopXLJob, W, X, linear

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_an_error_on_one_ipu_stops_those_that_wait_for_it():
    ir = popxl.Ir(replication=2)
    with ir.main_graph:
        index, out = popxl.h2d_stream((), popxl.int32), popxl.d2h_stream((), popxl.float32)
        sent = ops.host_load(index).copy_to_ipu(1)
        with popxl.ipu(1):
            loaded = ops.remote_load(popxl.remote_buffer((), popxl.float32, 2), sent)
        ops.host_store(out, ops.collectives.replicated_all_reduce(loaded.copy_to_ipu(0) + 1))
    with popxl.Session(ir, "ipu_hw") as session:
        for _ in range(3):
            with pytest.raises(ipusim.Error, match=r"replica 1.*7"):
                session.run({index: np.int32([0, 7])})
            assert session.run({index: np.int32([0, 1])})[out].tolist() == [2, 2]


class OnHost(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.op = poptorch.CPU(function, "on_host")

    def forward(self, x):
        with poptorch.Block(ipu_id=0):
            x = x + 1
        with poptorch.Block(ipu_id=1):
            return self.op(x) * 2


def test_a_pipeline_runs_again_after_its_callback_failed():
    def refuse_sevens(x):
        if 7 in x:
            raise ZeroDivisionError
        return x

    executor = poptorch.inferenceModel(OnHost(refuse_sevens), poptorch.Options().deviceIterations(4))
    x = torch.arange(4.0)
    with pytest.raises(poptorch.Error, match="ZeroDivisionError"):
        executor(x + 4)
    assert executor(x).tolist() == [2, 4, 6, 8]


def test_threads_build_compile_and_run_programs_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setenv("IPUSIM_PROFILE", str(tmp_path))
    kinds = JOBS * 2
    start = threading.Barrier(len(kinds))

    def work(number):
        start.wait(60)
        job = kinds[number](W * number)
        for scale in range(5):
            np.testing.assert_array_equal(job(X * scale), X @ W * scale * number)

    with ThreadPoolExecutor(len(kinds)) as pool:
        list(pool.map(work, range(len(kinds))))
    assert len(list(tmp_path.rglob("profile.pop"))) == len(kinds)
    assert torch.distributions.Distribution._validate_args


def test_threads_are_inside_their_own_graphs_at_once():
    both = threading.Barrier(2)

    def build(ipu):
        ir = popxl.Ir()
        with ir.main_graph, popxl.ipu(ipu):
            both.wait(60)
            result = popxl.variable(1.0) + 1
            both.wait(60)
        return result.ir is ir, result.ipu

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(build, [0, 1])) == [(True, 0), (True, 1)]


class Running:
    """Another thread is in the middle of a run of `executor`."""

    def __enter__(self):
        self.has_started, self.may_end = threading.Event(), threading.Event()

        def wait(x):
            if self.executor.isCompiled():
                self.has_started.set()
                assert self.may_end.wait(60)
            return x

        self.executor = poptorch.inferenceModel(OnHost(wait), poptorch.Options().deviceIterations(2))
        self.pool = ThreadPoolExecutor(1)
        self.result = self.pool.submit(self.executor, torch.zeros(2))
        assert self.has_started.wait(60)
        return self

    def __exit__(self, *_):
        self.may_end.set()
        assert self.result.result(60).tolist() == [2, 2]
        self.pool.shutdown()


class Products(torch.utils.data.Dataset):
    """Its workers compile and run programs of their own."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return PopXLJob(W * index)(X)


@pytest.mark.parametrize("mode", [poptorch.DataLoaderMode.Sync, poptorch.DataLoaderMode.Async])
def test_workers_fork_between_runs_and_during_them(mode):
    forking = (
        {"sharing_strategy": poptorch.SharingStrategy.Fork} if mode is poptorch.DataLoaderMode.Async else None
    )
    job = PopTorchJob()
    job(X[None])
    with Running():
        loader = poptorch.DataLoader(
            poptorch.Options(), Products(), num_workers=1, mode=mode, async_options=forking, timeout=60
        )
        for _epoch in range(2):
            assert [job(batch).tolist() for batch in loader] == [[(X @ W @ W * i).tolist()] for i in range(4)]
        loader.terminate()


def test_a_child_can_use_an_idle_session_but_not_one_that_was_running():
    idle = PopXLJob()
    idle(X)
    with Running() as running:

        def work():
            np.testing.assert_array_equal(idle(-X), -X @ W)
            with pytest.raises(poptorch.Error, match="forked while another thread"):
                running.executor(torch.zeros(2))

        assert exit_code_of(work) == 0


def test_a_child_that_drops_a_session_leaves_its_profile_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("IPUSIM_PROFILE", str(tmp_path))
    executors = [poptorch.inferenceModel(linear())]
    for _ in range(20):  # the last runs are not written yet
        executors[0](torch.tensor(X))
    written = (tmp_path / "profile.pop").stat().st_ino
    assert exit_code_of(lambda: (executors.clear(), gc.collect())) == 0
    assert (tmp_path / "profile.pop").stat().st_ino == written
