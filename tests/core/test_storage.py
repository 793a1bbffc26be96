"""The model file: released files keep opening, bad ones are refused, and a failed save loses nothing."""

import io
import json
import zipfile

import numpy as np
import pytest
from released_models import FOLDER, MODELS, answer
from released_options import CASES, answers
from support import blobs

import latentia
from latentia import ModelFileError
from latentia.core import storage


@pytest.fixture
def saved(tmp_path):
    latentia.GaussianMixture(3, n_init=1, random_state=np.random.RandomState(0)).fit(blobs()[0]).save(
        tmp_path / "model"
    )
    return tmp_path / "model"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {own: archive.read(own) for own in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for own, data in members.items():
            archive.writestr(own, change(data) if own == name else data)
    return path


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.latentia")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_file_gives_its_old_answers(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    np.testing.assert_allclose(
        answer(latentia.load(path), MODELS[path.stem]()[1]), expected, rtol=1e-4, atol=1e-6
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/options/*.latentia")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_a_released_file_of_any_option_opens_whole(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    found = answers(latentia.load(path), CASES[path.stem][1])
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, rtol=1e-6, atol=1e-9, err_msg=name)
        else:
            assert found[name] == value, name


def test_the_current_format_has_its_released_files():
    folder = FOLDER / f"v{storage.FORMAT_VERSION}"
    assert {path.stem for path in folder.glob("*.latentia")} == set(MODELS)
    assert {path.stem for path in folder.glob("options/*.latentia")} == set(CASES)


def test_every_attribute_comes_back(saved):
    original = latentia.GaussianMixture(range(2, 4), random_state=0).fit(blobs()[0])
    original.save(saved)
    loaded = latentia.load(saved)
    assert vars(loaded).keys() == vars(original).keys()
    assert loaded.get_params() == original.get_params()
    assert (loaded.selection_[0]["model"].means_ == original.selection_[0]["model"].means_).all()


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


def test_a_pickled_array_or_a_foreign_class_is_never_loaded(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with pytest.raises(ModelFileError, match="allow_pickle"):
        latentia.load(rewritten(saved, "0.npy", lambda _: pickled.getvalue()))
    with pytest.raises(ModelFileError, match="not known here"):
        latentia.load(
            rewritten(
                saved, "model.json", lambda data: data.replace(b'"GaussianMixture"', b'"subprocess.Popen"')
            )
        )


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 1000)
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
