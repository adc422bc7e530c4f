"""The arrays that the command reads and writes."""

import io
import os
import re
import resource
import shlex
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from command_support import ipusim, refusal, save_identity, save_model, save_network, tensor

RUN = ("run", "net.onnx", "--input", "x.npy", "--output", "y.npy")
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 4
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + data


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.comment = b"a remark"
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


def pb(array):
    return numpy_helper.from_array(array).SerializeToString()


@pytest.fixture
def folder(tmp_path):
    save_identity(tmp_path / "net.onnx", X.shape)
    np.save(tmp_path / "x.npy", X)
    return tmp_path


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_each_dtype_big_endian_and_in_fortran_order(tmp_path, dtype):
    random = np.random.default_rng(list(dtype.encode()))
    x = random.integers(0, 100, random.integers(1, 5, random.integers(1, 6))).astype(dtype)
    save_identity(tmp_path / "net.onnx", x.shape, dtype)
    np.save(tmp_path / "x.npy", np.asfortranarray(x.astype(x.dtype.newbyteorder(">"))))
    ipusim(tmp_path, *RUN)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x, strict=True)


@pytest.mark.parametrize("dims", [(), (5,), (2, 0)])
def test_scalars_rows_and_empty_arrays(tmp_path, dims):
    x = np.full(dims, 7, np.float32)
    save_identity(tmp_path / "net.onnx", dims)
    np.save(tmp_path / "x.npy", x)
    ipusim(tmp_path, *RUN)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x, strict=True)


GOOD_FILES = {
    "version 2": npy(X, (2, 0)),
    "version 3": npy(X, (3, 0)),
    "float64": npy(X.astype(np.float64)),
    "an archive's only array": npz(arr_0=X),
    "an archive's array of that name": npz(w=-X, x=X, y=X + 1),
    "compressed": npz(np.savez_compressed, w=-X, x=np.asfortranarray(X.astype(">f8"))),
    "zipped by hand": zipped({"notes.txt": b"", "data/": b"", "data/a.npy": npy(X)}, zipfile.ZIP_DEFLATED),
    "an ONNX tensor": pb(X),
    "an ONNX tensor with typed fields": helper.make_tensor(
        "t", TensorProto.FLOAT, X.shape, X.ravel()
    ).SerializeToString(),
    "another writer": with_header(b'{"shape":(2L,3L,4L),"fortran_order":False,"descr":"<f4"}\n', X.tobytes()),
}


@pytest.mark.parametrize("kind", GOOD_FILES)
def test_other_forms_of_the_same_array(folder, kind):
    (folder / "x.npy").write_bytes(GOOD_FILES[kind])
    ipusim(folder, *RUN)
    np.testing.assert_array_equal(np.load(folder / "y.npy"), X, strict=True)
    ipusim(folder, "estimate", "net.onnx", "--input", "x.npy")


def test_an_archive_with_64_bit_offsets(folder, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez_compressed(folder / "big.npz", w=-X, x=X)
    assert b"PK\6\6" in (folder / "big.npz").read_bytes()
    ipusim(folder, "run", "net.onnx", "--input", "big.npz", "--output", "y.npy")
    np.testing.assert_array_equal(np.load(folder / "y.npy"), X)


def test_an_estimate_reads_the_header_of_a_long_compressed_array(tmp_path):
    save_identity(tmp_path / "net.onnx", ["n"])
    np.savez_compressed(tmp_path / "x.npz", np.zeros(1 << 19, np.float32))
    by_shape = ipusim(tmp_path, "estimate", "net.onnx", "--json", "--shape", 1 << 19).stdout
    assert ipusim(tmp_path, "estimate", "net.onnx", "--json", "--input", "x.npz").stdout == by_shape


def test_one_archive_or_folder_gives_several_inputs(tmp_path):
    inputs = [tensor("left", [2]), tensor("right", [2])]
    save_model(
        tmp_path / "net.onnx", [helper.make_node("Sub", ["left", "right"], ["y"])], inputs, [tensor("y", [2])]
    )
    left, right = np.float32([5, 7]), np.float32([1, 2])
    np.savez(tmp_path / "both.npz", right=right, label=left * 2, left=left)
    np.savez(tmp_path / "one.npz", lefts=left)
    (tmp_path / "test_data_set_0").mkdir()
    for index, array in enumerate((left, right)):
        (tmp_path / f"test_data_set_0/input_{index}.pb").write_bytes(pb(array))

    def result(*words):
        ipusim(tmp_path, "run", "net.onnx", *(f"--input={word}" for word in words), "--output=y.npy")
        return np.load(tmp_path / "y.npy").tolist()

    assert result("both.npz") == result("test_data_set_0") == [4, 5]
    assert result("left=one.npz", "right=test_data_set_0/input_1.pb") == [4, 5]
    assert result("both.npz", "left=both.npz:label") == [9, 12]
    assert "no array 'left' (it has 'lefts')" in refusal(tmp_path, "run", "net.onnx", "--input=one.npz")
    message = refusal(tmp_path, "run", "net.onnx", "--input=both.npz", "--input=left=both.npz:lable")
    assert "FILE.npz:label" in message


@pytest.mark.parametrize(
    ("declared", "given"), [("float32", "float64"), ("int32", "int64"), ("int64", "int64")]
)
def test_a_conversion_is_noted(tmp_path, declared, given):
    save_identity(tmp_path / "net.onnx", [2], declared)
    np.save(tmp_path / "x.npy", np.array([-3, 2**24], given))
    note = f"ipusim: note: 'x.npy' holds {given}, which is converted to {declared} for input 'x'\n"
    assert ipusim(tmp_path, *RUN).stderr == (note if given != declared else "")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.array([-3, 2**24], declared), strict=True)


BAD_FILES = {
    "is empty": b"",
    "truncated inside its header": npy(X)[:30],
    "needs 96 bytes of data, but it has 91": npy(X)[:-5],
    "not a .npy, .npz or .pb file": b"1,2,3\n4,5,6\n",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "damaged or truncated .npz": npz(x=X)[:-30],
    "no array 'x' (it has 'a', 'b')": npz(a=X, b=X),
    "no .npy file in it": zipped({"data.pkl": b""}),
    "compressed in a way": zipped({"x.npy": npy(X)}, zipfile.ZIP_BZIP2),
    "ONNX tensor: it is truncated": pb(X)[:-5],
    "complex64 is not supported": pb(X.astype(np.complex64)),
    "version 9.0": b"\x93NUMPY\x09" + npy(X)[7:],
    "Python objects": npy(X.astype(object)),
    "strings": npy(X.astype(str)),
    "complex": npy(X.astype(np.complex64)),
    "named fields": npy(np.zeros(3, [("a", "f4")])),
    "damaged": with_header(b"{'descr': '<f4', 'fortran_order': False, 'shape': (-2, 3)}"),
    "impossible size": with_header(b"{'descr':'<f4','fortran_order':False,'shape':(4294967296,4294967296)}"),
    "[2,4,3]": npy(X.reshape(2, 4, 3)),
}


@pytest.mark.parametrize("command", ["run", "estimate"])
@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_input_names_the_file_and_what_was_expected(folder, command, cause):
    (folder / "x.npy").write_bytes(BAD_FILES[cause])
    message = refusal(folder, command, "net.onnx", "--input", "x=x.npy")
    assert cause in message and "x.npy" in message and "[2,3,4]" in message


def test_a_missing_input_file(folder):
    message = refusal(folder, "run", "net.onnx", "--input", "x=absent.npy")
    assert "absent.npy" in message and "float32 [2,3,4]" in message


def meaning(path):
    """Damage that NumPy refuses may still be harmless, such as a leading zero in an extent."""
    try:
        return np.load(path)
    except ValueError:
        return X


def test_damage_anywhere_in_a_header_is_survived(folder):
    random = np.random.default_rng(3)
    for position in range(72):
        damaged = bytearray(npy(X))
        damaged[position] ^= 1 << random.integers(8)
        (folder / "x.npy").write_bytes(damaged)
        if ipusim(folder, *RUN, status=(0, 1), errors="replace").returncode == 0:
            np.testing.assert_array_equal(np.load(folder / "y.npy"), meaning(folder / "x.npy"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_anywhere_in_an_archive_is_refused_or_harmless(folder, save):
    whole = npz(save, x=X)
    for position in range(0, len(whole), 7):
        damaged = bytearray(whole)
        damaged[position] ^= 0x81
        (folder / "x.npy").write_bytes(damaged)
        if ipusim(folder, *RUN, status=(0, 1), errors="replace").returncode == 0:
            np.testing.assert_array_equal(np.load(folder / "y.npy"), X)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_values_that_an_integer_input_cannot_hold(tmp_path, dtype):
    save_identity(tmp_path / "net.onnx", [2], dtype)
    np.save(tmp_path / "x.npy", np.array([1, 2**40]))
    assert "x.npy: input 'x': element 1 is 1099511627776" in refusal(tmp_path, *RUN)
    np.save(tmp_path / "x.npy", np.array([1.5, 2]))
    assert f"x.npy: input 'x': expected {dtype.__name__}, but got float64" in refusal(tmp_path, *RUN)


def test_names_and_paths_may_hold_anything(tmp_path):
    a, b, out = "gpu_0/data:0", "gpu_0/data:0=é", "a=b"
    nodes = [helper.make_node("Sub", [a, b], [out]), helper.make_node("Neg", [a], ["unsaved"])]
    inputs, outputs = [tensor(a, [2]), tensor(b, [2])], [tensor(out, [2]), tensor("unsaved", [2])]
    save_model(tmp_path / "my net.onnx", nodes, inputs, outputs)
    np.save(tmp_path / "lr=1.npy", np.float32([5, 7]))
    np.save(tmp_path / "ü b.npy", np.float32([1, 2]))
    ipusim(
        tmp_path, "run", f"--input={a}=lr=1.npy", "my net.onnx", "--input", f"{b}=ü b.npy", "--output=a=b=c"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "c"), [4, 5])


def test_pipes_and_devices_are_used_as_they_are(folder):
    words = ("run", "net.onnx", "--input", "/dev/stdin", "--output", "/dev/stdout")
    done = ipusim(folder, *words, input=npy(X), text=False)
    assert done.stdout == npy(X) and b"Simulated time" in done.stderr
    assert b"truncated" in ipusim(folder, *words, input=npy(X)[:-1], text=False, status=1).stderr

    os.mkfifo(folder / "y.npy")
    reader = os.open(folder / "y.npy", os.O_RDONLY | os.O_NONBLOCK)
    ipusim(folder, *RUN)
    assert os.read(reader, 4096) == npy(X) and (folder / "y.npy").is_fifo()
    os.close(reader)


def test_an_output_keeps_its_link_and_mode(folder):
    (folder / "real.npy").touch(0o600)
    (folder / "y.npy").symlink_to("real.npy")
    ipusim(folder, *RUN)
    assert (folder / "y.npy").is_symlink() and (folder / "real.npy").stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(np.load(folder / "real.npy"), X)


@pytest.mark.parametrize("blob", ["blobs/1a", "blobs/1a/1a0"])
def test_an_output_replaces_a_link_into_a_cache(folder, blob):
    (folder / blob).parent.mkdir(parents=True)
    (folder / blob).write_text("old")
    (folder / "y.npy").symlink_to(blob)
    ipusim(folder, *RUN)
    assert (folder / blob).read_text() == "old"
    np.testing.assert_array_equal(np.load(folder / "y.npy"), X)


def test_an_output_never_changes_a_read_only_file_through_a_link(folder):
    (folder / "kept").touch(0o444)
    (folder / "y.npy").symlink_to("kept")
    (ipusim if os.access(folder / "kept", os.W_OK) else refusal)(folder, *RUN)
    assert not (folder / "kept").read_bytes()


def test_a_failed_write_leaves_the_old_file(folder):
    (folder / "y.npy").write_text("old")
    before = sorted(folder.iterdir())
    message = refusal(folder, *RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150)))
    assert "cannot write 'y.npy'" in message
    assert (folder / "y.npy").read_text() == "old" and sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("output", "status", "cause"),
    [
        ("absent/y.npy", 1, "its folder does not exist"),
        (".", 1, "directory"),
        ("z=y.npy", 1, "no output 'z'"),
        ("y.npz", 2, "misnamed"),
        ("./net.onnx", 2, "would replace the model"),
    ],
)
def test_outputs_are_checked_before_inputs_are_read(folder, output, status, cause):
    assert cause in refusal(
        folder, "run", "net.onnx", "--input", "absent.npy", "--output", output, status=status
    )


def test_an_output_does_not_replace_the_weights(tmp_path):
    save_network(tmp_path / "net.onnx")
    model = onnx.load(tmp_path / "net.onnx")
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    before = (tmp_path / "net.data").read_bytes()
    np.save(tmp_path / "x.npy", np.ones((1, 48), np.float32))
    words = ["run", "net.onnx", "--input", "x.npy", "--output"]
    assert "not a .npy array" in refusal(tmp_path, *words, "net.data", status=2)
    assert (tmp_path / "net.data").read_bytes() == before
    for _ in range(2):
        ipusim(tmp_path, *words, "result")


def test_a_dash_is_a_standard_stream_and_a_tilde_is_home(tmp_path, monkeypatch):
    save_identity(tmp_path / "net.onnx", X.shape, X.dtype)
    monkeypatch.setenv("HOME", str(tmp_path))
    ipusim(tmp_path, "run", "net.onnx", "--input", "-", "--output", "y=~/y.npy", input=npy(X), text=False)
    done = ipusim(tmp_path, "run", "net.onnx", "--input", "x=~/y.npy", "--output", "-", text=False)
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), X)


@pytest.mark.parametrize("action", ["run", "estimate", "fit"])
def test_suggested_flags_can_be_pasted(tmp_path, action):
    name = "it's $x"
    node = helper.make_node("Neg", [name], ["y"])
    save_model(tmp_path / "net.onnx", [node], [tensor(name, ["n", 4])], [tensor("y", None)])
    done = ipusim(tmp_path, action, "net.onnx", "--ipus", 1, status=[0, 1])
    words = shlex.split(re.search(r"--(input|shape) .*", done.stdout + done.stderr)[0])
    assert words[1].startswith(f"{name}=")
