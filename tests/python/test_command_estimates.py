"""ipusim estimate SCRIPT.py"""

import json
import sys

import pytest

from command_support import ipusim, refusal

TWO_PROGRAMS = """
import atexit, sys
import numpy as np, popxl
from popxl import ops

def doubled(elems):
    ir = popxl.Ir()
    with ir.main_graph:
        out = popxl.d2h_stream([elems], popxl.float32)
        ops.host_store(out, popxl.variable(np.ones(elems, np.float32)) * 2)
    with popxl.Session(ir, "ipu_hw") as session:
        print("result", session.run()[out][0], "cycles", session._pb_session.getCycleCount())

if __name__ == "__main__":
    atexit.register(print, "tidied")
    try:
        for elems in sys.argv[1:]:
            doubled(int(elems))
    except BaseException:
        print("caught")
"""

LAZY_WEIGHTS = """
import numpy as np, popxl, popxl_addons as addons

def draw():
    print("drawn")
    return np.ones(1000, np.float32)

ir = popxl.Ir()
with ir.main_graph:
    factory = addons.VariableFactory(draw, popxl.float32, "w")
    for number in range(5):
        w = factory.create_tensor(f"w{number}", memmap_dir="weights")
        w += 1
popxl.Session(ir, "ipu_hw")
"""

POPART = """
import numpy as np, popart
builder = popart.Builder()
x = builder.addInputTensor(popart.TensorInfo("FLOAT", [4, 8]))
y = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(np.ones((8, 8), np.float32), "weight")])
loss = builder.aiGraphcore.l1loss([y], 1.0)
device = popart.DeviceManager().acquireAvailableDevice(1)
flow = popart.DataFlow(1, [loss])
session = popart.TrainingSession(builder.getModelProto(), flow, loss, popart.ConstSGD(0.1), device)
session.prepareDevice()
print("went on")
"""

# 4 GB of weights, and 8 GB of optimizer state that does not start at zero.
META = """
import atexit, torch, poptorch

class Model(torch.nn.Sequential):
    def forward(self, x):
        return poptorch.identity_loss(super().forward(x), "sum")

with torch.device("meta"):
    model = Model(*(torch.nn.Linear(16384, 16384) for _ in range(4)))
options = poptorch.Options()
options.TensorLocations.setOptimizerLocation(poptorch.TensorLocationSettings().useOnChipStorage(False))
optimizer = poptorch.optim.RMSprop(model.parameters(), momentum=0.9, use_tf_variant=True)
atexit.register(lambda: print(open("/proc/self/status").read()))
poptorch.trainingModel(model, options, optimizer)(torch.zeros(1, 16384))
"""


# 4 GB of weights, which start as one number each.
BROADCAST = """
import atexit, numpy as np, popxl
ir = popxl.Ir()
with ir.main_graph:
    for _ in range(8):
        w = popxl.variable(np.broadcast_to(1.0, (16384, 16384)), popxl.float16)
        w += 1
atexit.register(lambda: print(open("/proc/self/status").read()))
popxl.Session(ir, "ipu_hw")
"""


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "job.py").write_text(text)
        return tmp_path

    return write


@pytest.mark.parametrize("how", [["job.py"], ["-m", "job"]])
def test_it_stops_before_any_result(script, how):
    printed = ipusim(script(TWO_PROGRAMS), "estimate", *how, 10, 20).stdout
    assert "Simulated time" in printed
    assert printed.endswith("tidied\n")
    assert "result" not in printed
    assert "caught" not in printed


def test_earlier_programs_run_and_the_estimate_is_what_a_run_costs(script):
    folder = script(TWO_PROGRAMS)
    done = ipusim(folder, "estimate", "--json", "--program", 2, "job.py", 10, 90000)
    runs = ipusim(folder, "run", "job.py", 10, 90000).stdout.splitlines()
    assert done.stderr.splitlines() == [runs[0], "tidied"]
    assert runs[1] == f"result 2.0 cycles {json.loads(done.stdout)['cycles']}"


def test_a_program_that_never_comes_is_an_error(script):
    folder = script("")
    assert "after compiling 0 programs" in refusal(folder, "estimate", "job.py")
    assert "whole number from 1" in refusal(folder, "estimate", "--program=0", "job.py", status=2)


def test_lazy_weights_are_drawn_only_for_their_shape(script):
    folder = script(LAZY_WEIGHTS)
    assert ipusim(folder, "estimate", "job.py").stdout.count("drawn") == 1
    assert not (folder / "weights").exists()


def test_popart(script):
    done = ipusim(script(POPART), "estimate", "--json", "job.py")
    assert json.loads(done.stdout)["cycles"] > 0
    assert "went on" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports a process's own peak")
@pytest.mark.parametrize("text", [META, BROADCAST], ids=["poptorch", "popxl"])
def test_weights_that_are_only_shapes_take_no_memory(script, text):
    done = ipusim(script(text), "estimate", "job.py", status=3)
    assert "Out of memory on tile" in done.stderr
    peak_kib = int(done.stdout.partition("VmHWM:")[2].split()[0])  # ru_maxrss would inherit pytest's
    assert peak_kib < 2**20
