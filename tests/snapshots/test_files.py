"""A file is whole or refused, and reading one runs no code."""

import gzip
import hashlib
import io
import json
import os
import pickle
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.compare import assert_same
from support.snapshots import (
    CompiledDrift,
    Drift,
    Drifts,
    OwnDrift,
    PickledDrift,
    future,
    under_way,
)

from manyenv import Snapshot
from manyenv.state import blobs

# Written once, by the first release. Never write them again: add a folder for a new version.
VERSION_1 = Path(__file__).parent / "version_1"
KEPT = {"CartPole": "CartPole-v1", "compiled": CompiledDrift, "batched": Drifts, "python": OwnDrift}


@pytest.mark.parametrize("name", KEPT)
def test_a_version_1_file_opens_and_goes_on(make, name):
    envs = make(KEPT[name], 3, backend="inline", episode_stats=True, max_episode_steps=9)
    shown = envs.restore(Snapshot.load(VERSION_1 / f"{name}.snapshot"))
    results = future(envs)
    expected = json.loads((VERSION_1 / "futures.json").read_text())[name]
    assert shown.tolist() == expected["shown"]
    # Another processor may round the physics differently.
    np.testing.assert_allclose([r[0] for r in results], expected["observations"], 1e-6, 1e-6)
    assert [(r[2] | r[3]).tolist() for r in results] == expected["ended"]
    lengths = [r[4]["episode"]["l"].tolist() for r in results if "episode" in r[4]]
    assert lengths == expected["lengths"]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Python 3.11 wrote the pickle")
def test_a_version_1_pickle_that_names_moved_modules_opens_and_goes_on(make):
    assert b"manyenv.core.state" in (VERSION_1 / "pickled.snapshot").read_bytes()
    envs, same = (make(PickledDrift, 2, backend="inline") for _ in "12")
    envs.restore(Snapshot.load(VERSION_1 / "pickled.snapshot", allow_pickle=True))
    assert_same(future(envs), future(under_way(same)))


@pytest.fixture
def path(make, tmp_path):
    under_way(make(Drift, 2, backend="inline")).snapshot().save(tmp_path / "run")
    return tmp_path / "run"


def forge(path, change, version=1, compression=zipfile.ZIP_STORED):
    """Apply `change(members, manifest)`, and seal the file again as the manual says."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(members, manifest)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)
        archive.comment = b"manyenv snapshot %d sha256 " % version + bytes(64)
    body = path.read_bytes()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def put_state(blob):
    def change(members, manifest):
        entry = manifest["columns"]["env/state"]
        stem, entry["once"] = entry["member"], True
        members[f"{stem}.npy"], members[f"{stem}.ends.npy"] = npy([0]), npy([len(blob)])
        members[f"{stem}.bytes.npy"] = npy(np.frombuffer(blob, np.uint8))

    return change


def test_numpy_can_read_it(path):
    with np.load(path) as archive:
        manifest = json.loads(archive["manifest.json"])
        assert archive[manifest["columns"]["pool/started"]["member"]].tolist() == [True, True]
    assert (manifest["identity"]["env"], manifest["rows"]) == ("Drift", 2)


def test_any_cut_or_changed_byte_is_refused(path):
    data = path.read_bytes()
    for i in [*range(0, len(data), 37), *range(len(data) - 120, len(data))]:
        for spoilt in (data[:i], data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :]):
            path.write_bytes(spoilt)
            with pytest.raises(ValueError, match=r"not a whole manyenv snapshot|checksum"):
                Snapshot.load(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: data.replace(b"\n", b"\r\n"), "checksum does not match"),
        (lambda data: b"\xef\xbb\xbf" + data, "saved as text"),
        (gzip.compress, "compressed: unpack it"),
        (pickle.dumps, "looks like a pickle"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_what_happened_to_a_file_is_named(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"run .*{message}"):
        Snapshot.load(path)


def test_a_newer_file_is_refused(path):
    forge(path, lambda members, manifest: None)
    assert len(Snapshot.load(path)) == 2
    forge(path, lambda members, manifest: None, version=2)
    with pytest.raises(ValueError, match="format version 2, from a newer manyenv"):
        Snapshot.load(path)


HUGE = npy(np.zeros(2, bool)).replace(b"(2,), }" + b" " * 10, b"(99999999999,), }")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members, _: members.update({"0.npy": HUGE}), "declares 99,999,999,999 bytes"),
        (lambda members, _: members.update({"0.npy": npy([None, None])}), "not a plain array"),
        (lambda members, _: members.pop("0.npy"), "no item named"),
        (lambda _, manifest: manifest.update(rows=10**12), "for 1000000000000 rows"),
        (lambda _, manifest: manifest.update(rows=10**12, columns={}), "does not hold them"),
        (lambda _, manifest: manifest.pop("identity"), "no dict 'identity'"),
        (lambda _, manifest: manifest["pool_wide"].update(manifest["columns"]), "twice"),
    ],
)
def test_declared_sizes_are_checked_before_memory_is_taken(path, change, message):
    forge(path, change)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"not a valid snapshot.*{message}"):
            Snapshot.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_compressed_members_are_not_unpacked(path):
    forge(path, lambda members, manifest: None, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed members"):
        Snapshot.load(path)


def test_pickles_need_permission(make, tmp_path):
    envs = under_way(make(Drift, 2, backend="inline"))
    envs.set_attr("folder", tmp_path, [1])
    envs.snapshot([0]).save(tmp_path / "plain")
    envs.snapshot().save(tmp_path / "run")
    assert len(Snapshot.load(tmp_path / "plain")) == 1
    with pytest.raises(ValueError, match=r"pickled objects.*allow_pickle=True"):
        Snapshot.load(tmp_path / "run")
    envs.restore(Snapshot.load(tmp_path / "run", allow_pickle=True)[1])
    assert envs.get_attr("folder") == (tmp_path, tmp_path)


def plain(text):
    return b"plain\n" + len(text).to_bytes(8, "little") + text


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("blob", "message"),
    [
        (None, "neither plain data nor a pickle"),
        (plain(b'["eval", "1"]'), "'eval' is not a kind of value"),
        (plain(b'["array", "|O", 0, [0], "C", true]'), "not a plain dtype"),
        (plain(b'["bytes", 99999999999]'), "99999999999 bytes are declared"),
        (plain(b'["list"]'), "lacks the state of a layer"),
    ],
)
def test_a_forged_value_runs_nothing_and_changes_nothing(make, path, blob, message):
    trap = path.with_name("trap")
    forge(path, put_state(blob or pickle.dumps(MakesFolder(str(trap)))))
    envs, twin = (under_way(make(Drift, 2, backend="inline"), 2) for _ in "12")
    with pytest.raises(ValueError, match=message):
        envs.restore(Snapshot.load(path))
    assert not trap.exists()
    assert_same(future(envs), future(twin))


def test_a_pickle_of_another_python_is_refused(make, path):
    forge(path, put_state(b"pickle 3.9\n" + pickle.dumps([])))
    with pytest.raises(ValueError, match=r"pickled by Python 3\.9,"):
        make(Drift, 2, backend="inline").restore(Snapshot.load(path, allow_pickle=True))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_a_failed_save_leaves_the_old_file(path, run_script):
    before = path.read_bytes()
    script = """
        import resource, manyenv
        snapshot = manyenv.Snapshot.load("run")[[0, 1] * 500]
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        try:
            snapshot.save("run")
        except OSError as error:
            print(error.strerror)
    """
    assert run_script(script) == "File too large"
    assert path.read_bytes() == before
    assert sorted(file.name for file in path.parent.iterdir()) == ["run", "script.py"]


def test_paths_as_people_give_them(path, monkeypatch):
    snapshot, link = Snapshot.load(str(path)), path.with_name("latest é")
    monkeypatch.setenv("HOME", str(path.parent))
    link.symlink_to(path)
    path.chmod(0o600)
    snapshot[0].save("~/latest é")
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert len(Snapshot.load("~/run")) == 1
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        snapshot.save(path.parent / "missing" / "run")
    with pytest.raises(IsADirectoryError, match="give the snapshot a file name"):
        snapshot.save(path.parent)


def test_a_compiled_env_may_move_and_be_edited(run_script, tmp_path):
    script = """
        import os, gymnasium, manyenv

        class Walk(manyenv.CompiledEnv):
            observation_space = gymnasium.spaces.Box(0, 99, (), float)
            action_space = gymnasium.spaces.Discrete(2)
            moods: set = {"a", "b", "c", "d"}
            x: float

            def start(self):
                self.x = 0.0

            def advance(self, action):
                self.x += self.np_random.random() * len(self.moods)
                return %s, False

            def observe(self):
                return self.x

        envs = manyenv.make(Walk, 2)
        if os.path.exists("run"):
            envs.restore(manyenv.Snapshot.load("run"))
        else:
            envs.reset()
            envs.snapshot().save("run")
        print(envs.step([0, 0])[0].tolist())
    """
    first = run_script(script % "0.0", PYTHONHASHSEED="1")
    assert run_script("\n\n" + script % "self.x", PYTHONHASHSEED="2") == first


LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)).map(
        np.transpose
    )
    | arrays.floating_dtypes(endianness="=").flatmap(arrays.from_dtype)
)


@given(
    st.recursive(
        LEAVES,
        lambda parts: st.lists(parts) | st.tuples(parts) | st.dictionaries(st.integers(), parts),
        max_leaves=6,
    )
)
def test_plain_data_comes_back_bit_for_bit(value):
    def bits(value):
        if isinstance(value, dict | list | tuple):
            return type(value), [*map(bits, value.items() if isinstance(value, dict) else value)]
        if isinstance(value, np.ndarray | np.generic | float):
            array = np.asarray(value)
            return type(value), array.dtype, array.shape, array.tobytes()
        return type(value), value

    blob, _ = blobs.pack(value)
    assert not blobs.is_pickle(blob)
    assert bits(blobs.unpack(blob)) == bits(value)
