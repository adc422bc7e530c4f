"""Loads what PopART's and PopTorch's compileAndExport write. Atheris connects libFuzzer to Python."""

import io
import pickle
import sys
import zipfile
from pathlib import Path

import atheris
import numpy as np

import ipusim
import popart
import poptorch
from popart import _executable
from poptorch import _export

FILE = Path("exported")


class PlainUnpickler(pickle._Unpickler):
    """A pickle can call anything, so mutated ones are allowed only plain data."""

    def find_class(self, module, name):
        raise ImportError(name)

    def load_bytearray8(self):
        raise MemoryError  # it would allocate whatever size is claimed

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: load_bytearray8}


def new_session():
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2]), "x")
    y = builder.aiOnnx.add([x, builder.addInitializedInputTensor(np.ones(2, np.float32), "w")])
    options = popart.SessionOptions(constantWeights=False)
    device = popart.DeviceManager().acquireAvailableDevice(1, 4)
    return popart.InferenceSession(
        builder.getModelProto(), popart.DataFlow(1, [y]), device, userOptions=options
    )


def with_member(member):
    """Checksums catch most changes to an archive, so an input can also be a number and that member."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for number, (name, data) in enumerate(MEMBERS.items()):
            archive.writestr(name, member[1:] if number == member[0] else data)
    return out.getvalue()


def with_manifest(text):
    out = io.BytesIO()
    np.save(out, text.decode("latin-1"))
    return with_member(bytes([list(MEMBERS).index("manifest.npy")]) + out.getvalue())


def load(data):
    if data[:1] == b"{":
        data = with_manifest(data)
    elif data and data[0] < len(MEMBERS):
        data = with_member(data)
    FILE.unlink()
    FILE.write_bytes(data)
    try:
        _export.read(FILE) if data.startswith(b"i") else SESSION.loadExecutable(FILE)
    except (ipusim.Error, poptorch.Error):
        return


def write_seeds(folder):
    (folder / "popart").write_bytes(FILE.read_bytes())
    (folder / "manifest").write_text(str(np.load(io.BytesIO(MEMBERS["manifest.npy"]))))
    for number, data in enumerate(MEMBERS.values()):
        (folder / f"member{number}").write_bytes(bytes([number]) + data)
    _export.write(
        folder / "poptorch", {"args": (1.5, [2]), "kwargs": {}, "training": False, "modes": {"": True}}
    )


SESSION = new_session()
SESSION.compileAndExport(FILE)
with zipfile.ZipFile(FILE) as sound:
    MEMBERS = {name: sound.read(name) for name in sound.namelist()}
write_seeds(Path(sys.argv[-1]))
pickle.load = lambda file: PlainUnpickler(file).load()
for module in (_executable, _export, zipfile):
    for owner in (module, *(value for value in vars(module).values() if isinstance(value, type))):
        for function in vars(owner).values():
            if isinstance(function, type(load)):
                atheris.instrument_func(function)
atheris.Setup(sys.argv, load)
atheris.Fuzz()
