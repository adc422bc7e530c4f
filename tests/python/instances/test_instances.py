"""Several instances under poprun, against one process."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import instance_jobs
import numpy as np
import pytest

import ipusim
import popdist
import popdist.poptorch
import popxl
from command_support import profile, save_identity

HERE = Path(__file__).parent
JOBS = (
    "collective_ops",
    "uneven_work",
    "shared_file",
    "popxl_training",
    "popart_training",
    "poptorch_training",
)
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")


def poprun(flags, *command, **options):
    words = [shutil.which("poprun"), *flags.split(), *map(str, command)]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, **options)


def printed(done, instance):
    return re.findall(rf"^\[\d+,{instance}\]<stdout>: ?(.*)", done.stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("alone"))
        patch.setenv("POPDIST_NUM_TOTAL_REPLICAS", "4")
        return instance_jobs.results(*JOBS)


def test_the_jobs_do_something(alone):
    x = instance_jobs.normal(0, 4, 4, 37)
    np.testing.assert_array_equal(alone["collective_ops: own sum 3"], x + x[::-1])
    assert not np.array_equal(alone["poptorch_training: start"], alone["poptorch_training: 0.weight"])
    assert not np.allclose(alone["popart_training: a"], instance_jobs.normal(0, 8, 8))
    assert not np.allclose(alone["popxl_training: weight"], instance_jobs.normal(1, 8, 8))
    np.testing.assert_array_equal(alone["shared_file: counts"], [5**3] * 8)
    clocks = alone["uneven_work: clocks"]
    assert len(set(clocks.sum(1))) == 1 and clocks[0, 0] < clocks[3, 0]


@needs_mpi
@pytest.mark.parametrize("instances", [2, 4])
def test_instances_give_the_bits_and_cycles_of_one_process(alone, instances, tmp_path):
    flags = f"--num-instances {instances} --num-replicas=4"
    done = poprun(flags, sys.executable, HERE / "instance_jobs.py", *JOBS, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for index in range(instances):
        found = np.load(tmp_path / f"{index}.npz")
        assert list(found) == list(alone)
        for name, whole in alone.items():
            expected = np.split(whole, instances)[index] if ": own " in name else whole
            assert (found[name].shape, found[name].tobytes()) == (expected.shape, expected.tobytes()), name


@needs_mpi
def test_the_command_runs_a_model_on_each_instances_own_batches(tmp_path):
    save_identity(tmp_path / "m.onnx", [3])
    x = instance_jobs.normal(0, 2, 2, 3)
    for index, batches in enumerate(x):
        np.save(tmp_path / f"x{index}.npy", batches)
    script = "i=$OMPI_COMM_WORLD_RANK; exec ipusim run m.onnx --replicas 4 --instances 2 --instance $i"
    script += " --input x$i.npy --output y$i.npy --json >$i.json"
    done = poprun("--num-instances 2", "sh", "-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal([np.load(tmp_path / f"y{index}.npy") for index in (0, 1)], x)
    whole = profile(tmp_path, "estimate", "m.onnx", "--replicas", 4)
    assert json.loads((tmp_path / "1.json").read_text())["ipu_cycles"] == whole["ipu_cycles"]


@needs_mpi
def test_a_killed_instance_ends_the_job(monkeypatch):
    monkeypatch.setenv("OMPI_MCA_odls_base_sigkill_timeout", "0")  # it would wait two seconds
    done = poprun("--num-instances 2", sys.executable, HERE / "instance_faults.py", "none", "killed")
    assert done.returncode != 0 and "signal 9" in done.stdout + done.stderr
    assert printed(done, 0) == ["none: ran"]


@needs_mpi
def test_instances_that_disagree_are_told_why_and_can_go_on():
    faults = {
        "branch": "deadlock: instance 0 has finished; instance 1 waits at '.*all_reduce.*' on IPU 0",
        "call": "instance 0 is starting to run a program, but instance 1 is synchronizing",
        "index": "replica 1: .*index 7 is out of range",
        "shape": "not the same one",
        "none": "ran",
        "exit": "instance 1 is exiting",
    }
    done = poprun("--num-instances 2", sys.executable, HERE / "instance_faults.py", *faults)
    assert done.returncode == 0, done.stderr
    for instance, count in enumerate((len(faults), len(faults) - 1)):
        assert len(printed(done, instance)) == count
        for line, pattern in zip(printed(done, instance), faults.values(), strict=False):
            assert re.search(pattern, line)


@needs_mpi
def test_an_instance_that_exits_before_mpi_starts_strands_nobody():
    done = poprun("--num-instances 2", sys.executable, HERE / "instance_faults.py", "exit")
    assert "instance 1 is exiting" in printed(done, 0)[0]


@needs_mpi
def test_the_flags_reach_the_instances():
    flags = "--num-instances=2 --num-replicas 4 --ipus-per-replica 2 --num-ilds 2 --tag-output no"
    flags += " --only-output-from-instance 1 --vipu-partition p --mpi-global-args --allow-run-as-root"
    script = 'env | grep -e ^POPDIST_ -e ^POPLAR_TARGET -e ^GIVEN -e ^PATH=; echo "ARGUMENTS=$*"'
    done = poprun(flags, "--mpi-local-args=-x GIVEN=1", "sh", "-c", script, "sh", ":", "-n", "a 'b")
    assert done.stdout.count("ARGUMENTS=") == 1 and "no effect: --vipu-partition" in done.stderr
    found = dict(re.findall(r"^(\w+)=(.*)", done.stdout, re.MULTILINE))
    assert (found["ARGUMENTS"], found["GIVEN"]) == (": -n a 'b", "1")
    assert found["PATH"] == os.environ["PATH"]  # or `python3` would leave the virtual environment
    assert json.loads(found["POPLAR_TARGET_OPTIONS"]) == {"ipuLinkDomainSize": "4"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", found)
        assert (popdist.getInstanceIndex(), popdist.getNumInstances()) == (1, 2)
        assert (popdist.getReplicaIndexOffset(), popdist.getNumIpusPerReplica()) == (2, 2)
        options = popdist.poptorch.Options(ipus_per_replica=2).clone()
        assert (options.replication_factor, options.Distributed.processId) == (2, 1)
        with pytest.raises(ipusim.Error, match="a replica needs 4 IPUs"):
            popdist.poptorch.Options(ipus_per_replica=4)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--num-instances 3 --num-replicas 4 true", "cannot share 4 replicas"),
        ("--num-instances 2 --num-ilds 4 true", "cannot share 2 instances"),
        ("--num-instances 0 true", "above 0"),
        ("--only-output-from-instance 1 true", "instances are 0 to 0"),
        ("--num-instances 2", "no command"),
        ("--instances 2 true", "unrecognized arguments: --instances"),
    ],
)
def test_wrong_flags_are_refused(words, reason, capsys):
    from popdist import _poprun

    with pytest.raises(SystemExit, match="2"):
        _poprun._parse(words.split())
    assert reason in capsys.readouterr().err


def test_poprun_says_how_to_get_mpi(tmp_path):
    done = poprun("", "true", env=os.environ | {"PATH": str(tmp_path), "IPUSIM_PYTHON": sys.executable})
    assert done.returncode == 1 and "Install openmpi-bin" in done.stderr


def test_a_program_for_several_instances_compiles_alone_but_does_not_run(monkeypatch):
    monkeypatch.setenv("POPDIST_NUM_TOTAL_REPLICAS", "4")
    monkeypatch.setenv("POPDIST_NUM_LOCAL_REPLICAS", "2")
    with pytest.raises(ipusim.Error, match="poprun --num-instances 2"):
        popdist.init()
    with popxl.Session(popxl.Ir(replication="popdist"), "ipu_hw") as session:
        assert session._device.numIpus == 2
        with pytest.raises(ipusim.Error, match="started alone"):
            session.run()
        monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
        monkeypatch.setenv("IPUSIM_MPI_LIBRARY", str(HERE / "absent.so"))
        with pytest.raises(ipusim.Error, match=r"need Open MPI .*absent\.so"):
            session.run()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_one_process_does_not_load_mpi(alone):
    popdist.init()
    popdist.synchronize()
    assert "libmpi" not in Path("/proc/self/maps").read_text()


def test_popdist_decides_poptorchs_replicas():
    options = popdist.poptorch.Options()
    for method in (options.replicationFactor, options.useIpuId, options.Distributed.configureProcessId):
        with pytest.raises(RuntimeError, match=rf"Cannot call `.*{method.__name__}` with popdist"):
            method(1)
