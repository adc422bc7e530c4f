"""Memory-mapped variables and checkpoints."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from addons_support import random

import popxl
import popxl_addons as addons
from popxl_addons.task_session import initialise_memmap_dir_from_checkpoint


def factories(data, **options):
    return addons.NamedVariableFactories(file=addons.VariableFactory(data, popxl.float32, "w", **options))


def counting_session(start=0.0, max_checkpoints=1, **init):
    ir = popxl.Ir()
    with ir.main_graph:
        state = factories(lambda: np.full(3, start)).init("net", **init)
        popxl.ops.add_(state["file"], popxl.constant(1.0))
    return addons.TaskSession([], [], state, max_checkpoints, ir=ir, device_desc="ipu_hw")


def value(session):
    return session.get_named_tensors_data()["file"].tolist()


@pytest.mark.parametrize("size_bytes", [0, 8, 16])
def test_a_file_of_the_wrong_size_is_refused_untouched(tmp_path, size_bytes):
    (tmp_path / "net.file.npy").write_bytes(b"x" * size_bytes)
    with pytest.raises(ValueError, match=rf"net.file.npy' has {size_bytes} bytes.* needs 12 bytes"):
        counting_session(memmap_dir=tmp_path)
    assert (tmp_path / "net.file.npy").read_bytes() == b"x" * size_bytes


def test_a_failed_initialiser_leaves_no_file(tmp_path):
    ir = popxl.Ir(2)
    with ir.main_graph, pytest.raises(ValueError, match="run out of data"):
        factories([random(3)], replica_grouping=ir.replica_grouping(group_size=1)).init(memmap_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_each_replica_group_gets_its_own_draw(tmp_path):
    ir = popxl.Ir(4)
    with ir.main_graph:
        draws = (np.full(2, n) for n in itertools.count())
        factories(draws, replica_grouping=ir.replica_grouping(group_size=2)).init(memmap_dir=tmp_path)
    assert np.fromfile(tmp_path / "file.npy", np.float32).tolist() == [0, 0, 1, 1]


def test_a_checkpoint_has_the_vendors_layout_and_resumes(tmp_path):
    class Loader:
        position = "7"

        def save(self, filename):
            Path(filename).write_text(self.position)

        def resume(self, filename):
            self.position = Path(filename).read_text() + " resumed"

    with counting_session() as first:
        first.dataloader = Loader()
        first.run()
        first.save_checkpoint(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "dataloader.bin",
        "model",
        "session_info.json",
    ]
    assert np.load(tmp_path / "model/file.npz")["file"].tolist() == [1, 1, 1]
    with counting_session(9) as second:
        second.dataloader = Loader()
        second.load_checkpoint(tmp_path, "error")
        second.run()
    assert (value(second), second.session_state) == ([2, 2, 2], {"steps": 2})
    assert second.dataloader.position == "7 resumed"


def test_a_failed_save_keeps_the_last_checkpoint(tmp_path):
    with counting_session() as session:
        session.save_checkpoint(tmp_path)
        session.run()
        session.add_session_state_info({"unsavable": object()})
        with pytest.raises(TypeError):
            session.save_checkpoint(tmp_path)
        session.load_checkpoint(tmp_path, "none")
    assert value(session) == [0, 0, 0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "session_info.json"]


def test_a_save_that_stops_between_files_loads_whole(tmp_path, monkeypatch):
    replace = Path.replace

    def stop_at_the_last_file(self, target):
        if self.suffix == ".json":
            raise KeyboardInterrupt
        return replace(self, target)

    with counting_session() as session:
        session.save_checkpoint(tmp_path)
        session.run()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", stop_at_the_last_file)
            session.save_checkpoint(tmp_path)
        session.run()
        session.load_checkpoint(tmp_path, "error")
    assert (value(session), session.session_state) == ([1, 1, 1], {"steps": 1})


def test_old_checkpoints_go_but_the_users_files_stay(tmp_path):
    session = counting_session(max_checkpoints=2)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/notes.txt").write_text("mine")
    for name in "abcdd":
        session.save_checkpoint(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", "d"]
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["notes.txt"]


def test_mapped_variables_are_saved_as_their_files(tmp_path):
    with counting_session(memmap_dir=tmp_path / "live") as session:
        session.run()
        session.save_checkpoint(tmp_path / "saved")
        session.run()
        session.load_checkpoint(tmp_path / "saved", "error")
    assert value(session) == [1, 1, 1]
    initialise_memmap_dir_from_checkpoint(tmp_path / "saved", tmp_path / "new")
    assert value(counting_session(5, memmap_dir=tmp_path / "new")) == [1, 1, 1]
    plain = counting_session(5)
    plain.load_checkpoint(tmp_path / "saved", "error")
    assert value(plain) == [1, 1, 1]


def test_a_mapped_variable_leaves_the_blob_that_it_links_to(tmp_path):
    counting_session(memmap_dir=tmp_path / "blobs")
    (blob,) = (tmp_path / "blobs").iterdir()
    before, link = blob.read_bytes(), tmp_path / blob.name
    link.symlink_to(blob)
    with counting_session(memmap_dir=tmp_path) as session:
        session.run()
    assert blob.read_bytes() == before
    assert value(counting_session(5, memmap_dir=tmp_path)) == [1, 1, 1]


def test_bad_checkpoints_are_named_and_change_nothing(tmp_path, monkeypatch):
    session = counting_session(4)
    with pytest.raises(FileNotFoundError, match="not a checkpoint"):
        session.load_checkpoint(tmp_path)
    counting_session().save_checkpoint(tmp_path)
    (tmp_path / "session_info.json").write_text(json.dumps([]))
    with pytest.raises(ValueError, match=r"session_info\.json"):
        session.load_checkpoint(tmp_path)
    (tmp_path / "model/file.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=r"file\.npz"):
        session.load_checkpoint(tmp_path)
    (tmp_path / "model/file.npz").unlink()
    with pytest.raises(ValueError, match=r"not in checkpoint: \['file'\]"):
        session.load_checkpoint(tmp_path, "error")
    assert value(session) == [4, 4, 4]
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ImportError, match="needs the package `wandb`"):
        session.save_checkpoint("wandb://run")
