"""The model file: a bad one is refused, and a failed save loses nothing."""

import io
import json
import zipfile

import numpy as np
import pytest
from support import blobs

import latentia
from latentia import ModelFileError
from latentia.core import archive


@pytest.fixture
def saved(tmp_path):
    latentia.GaussianMixture(3, n_init=1, random_state=np.random.RandomState(0)).fit(blobs()[0]).save(
        tmp_path / "model"
    )
    return tmp_path / "model"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as file:
        members = {own: file.read(own) for own in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for own, data in members.items():
            file.writestr(own, change(data) if own == name else data)
    return path


def test_a_newer_file_is_refused(saved):
    with pytest.raises(ModelFileError, match=r"format version 99.*upgrade"):
        latentia.load(
            rewritten(saved, "model.json", lambda data: json.dumps(json.loads(data) | {"version": 99}))
        )


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"a,b\n1,2\n",
        lambda data: data.replace(b"NUMPY", b"NUMPX"),
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ModelFileError, match="damaged"):
        latentia.load(saved)


def test_a_flipped_bit_in_an_array_is_noticed(saved):
    data, means = bytearray(saved.read_bytes()), latentia.load(saved).means_.tobytes()
    data[data.index(means) + 3] ^= 1
    saved.write_bytes(data)
    with pytest.raises(ModelFileError, match="damaged"):
        latentia.load(saved)


def test_a_pickled_array_is_never_loaded(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with pytest.raises(ModelFileError, match="allow_pickle"):
        latentia.load(rewritten(saved, "0.npy", lambda _: pickled.getvalue()))


def test_a_foreign_class_is_never_loaded(saved):
    with pytest.raises(ModelFileError, match="not known here"):
        latentia.load(
            rewritten(
                saved, "model.json", lambda data: data.replace(b'"GaussianMixture"', b'"subprocess.Popen"')
            )
        )


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ModelFileError, match="too large"):
        latentia.load(saved)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_previous_file_whole(saved, monkeypatch, failure):
    def fail(member, *_, **__):
        member.write(b"half")
        raise failure

    before, model = saved.read_bytes(), latentia.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        model.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]
