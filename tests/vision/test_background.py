import pickle
import runpy

import numpy as np
import pytest
from support import ROOT

import latentia
from latentia.vision.background import BackgroundModel

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "video.py"))
SCENES, f_measure = BENCHMARK["SCENES"], BENCHMARK["f_measure"]
SQUARE = np.s_[10:22, 15:27]
RED = (230, 20, 20)


def backdrop(height=45, width=61):
    return np.random.default_rng(0).uniform(60, 160, (height, width, 3))


def filmed(picture, n_frames=1, seed=1):
    noise = np.random.default_rng(seed).normal(0, 2, (n_frames, *picture.shape))
    return np.rint(picture + noise).clip(0, 255).astype(np.uint8)


def with_square(picture, colour=RED):
    picture = picture.copy()
    picture[SQUARE] = colour
    return picture


def trained(n_frames=60, **settings):
    model = BackgroundModel(**settings)
    model.apply_stack(filmed(backdrop(), n_frames))
    return model


def is_the_square(mask):
    return mask[SQUARE].all() and np.count_nonzero(mask) == mask[SQUARE].size


@pytest.fixture(scope="module")
def busy():
    return SCENES["all at once"].film(n_frames=40, height=75, width=101)[0]


def naive_masks(values, rate, model):
    """One pixel's story, told with a plain list of [weight, mean, variance]."""
    components, total, absence = [], 0.0, 0.0
    for value in values.astype(float):
        total += rate * (1 - total)
        step = rate / total
        components.sort(key=lambda component: -component[0])
        errors = [np.mean((value - mean) ** 2) for _, mean, _ in components]
        owner = next((k for k, c in enumerate(components) if errors[k] < model.threshold**2 * c[2]), None)
        discount = (1 - model.recurring_weight / model.stopped_weight) * absence
        familiar = owner == 0 or (owner and components[owner][0] - discount > model.recurring_weight)
        yield bool(components) and not familiar
        absence = 0 if owner == 0 or not components else absence * (1 - step) + step
        for component in components:
            component[0] *= 1 - step
        if owner is None:
            components[model.n_components - 1 :] = [[step, value, components[0][2] if components else 64]]
        else:
            weight, mean, variance = components[owner]
            share = step / (weight + step)
            variance = np.clip(
                variance + min(share, 1 / 8) * (errors[owner] - variance), model.min_noise**2, 400
            )
            components[owner] = [weight + step, mean + share * (value - mean), variance]


@pytest.mark.parametrize("n_channels", [1, 3])
def test_the_kernel_agrees_with_a_naive_mixture(n_channels):
    random = np.random.default_rng(0)
    colours = random.uniform(20, 230, (5, 1, 70, n_channels))
    shown = random.choice(5, (150, 1, 70, 1), p=[0.5, 0.25, 0.15, 0.05, 0.05])
    shown[:12] = shown[60:80] = 0  # Calm spells let whole tiles skip their other components.
    frames = np.rint(np.take_along_axis(colours, shown, 0) + random.normal(0, 2, (150, 1, 70, n_channels)))
    model = BackgroundModel(threshold=3, shadow=None, adapt_to_light=False, despeckle=False)
    masks = model.apply_stack(frames.astype(np.uint8), 0.023)[:, 0] > 0
    expected = np.transpose([list(naive_masks(frames[:, 0, x], 0.023, model)) for x in range(70)])
    assert 0.05 < expected.mean() < 0.5
    assert np.mean(masks != expected) < 0.002  # Rounding decides a few close calls.


@pytest.mark.parametrize(
    ("scene", "least"),
    [("noise", 0.9), ("low contrast", 0.95), ("flicker", 0.95), ("dusk", 0.92), ("lamp on", 0.95),
     ("lamp off", 0.9), ("waving", 0.92), ("object stops", 0.92), ("shadows", 0.93), ("all at once", 0.85)],
)  # fmt: skip
def test_scenes_with_known_truth(scene, least):
    frames, truth = SCENES[scene].film(seed=3, height=72, width=96)
    assert f_measure(BackgroundModel().apply_stack(frames), truth) > least


def test_an_object_is_found_exactly_and_the_first_mask_is_empty():
    assert not BackgroundModel().apply(filmed(backdrop())[0]).any()
    mask = trained().apply(filmed(with_square(backdrop()))[0])
    assert mask.dtype == np.uint8
    assert is_the_square(mask == 255)


def test_stacks_and_threads_give_the_same_bits(busy):
    frames = np.tile(busy, (1, 4, 3, 1))
    one_by_one, stacked = BackgroundModel(n_jobs=1), BackgroundModel(n_jobs=3)
    expected = [one_by_one.apply(frame) for frame in frames]
    masks = np.concatenate([stacked.apply_stack(part) for part in np.split(frames, [1, 1, 17])])
    np.testing.assert_array_equal(masks, expected)
    stacked.n_jobs = 1
    assert pickle.dumps(stacked) == pickle.dumps(one_by_one)


def test_a_loaded_model_continues_identically(busy, tmp_path):
    model = BackgroundModel(history=100)
    model.apply_stack(busy[:25])
    model.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.apply_stack(busy[25:]), model.apply_stack(busy[25:]))
    np.testing.assert_array_equal(loaded.background_image(), model.background_image())


@pytest.mark.parametrize("n_frames", [0, 30])
def test_a_learning_rate_of_zero_changes_nothing(n_frames):
    model = trained(n_frames)
    before = pickle.dumps(model)
    masks = model.apply_stack(filmed(with_square(1.3 * backdrop()), 30), learning_rate=0)
    model.apply_stack(filmed(backdrop()[::-1], 30), learning_rate=0)
    assert pickle.dumps(model) == before
    assert is_the_square(masks[-1]) == (n_frames > 0)


def test_a_learning_rate_of_one_forgets_the_past():
    model, frame = trained(), filmed(with_square(backdrop()))[0]
    model.apply(frame, learning_rate=1)
    np.testing.assert_array_equal(model.background_image(), frame)


def test_an_object_that_stops_fades_and_leaves_no_ghost():
    model = trained(300, history=100)
    masks = model.apply_stack(filmed(with_square(backdrop()), 50))
    assert is_the_square(masks[30])
    assert not masks[-1].any()
    assert not model.apply(filmed(backdrop())[0]).any()
    assert np.abs(model.background_image() - backdrop()).max() < 2


def test_shadows_are_left_out_unless_asked_for():
    frame = filmed(with_square(backdrop(), 0.65 * backdrop()[SQUARE]))[0]
    assert not trained().apply(frame).any()
    assert is_the_square(trained(shadow=None).apply(frame))


@pytest.mark.parametrize(("gain", "offset"), [(0.3, 0), (2, 0), (1, 50), (1, -40), ((1.3, 1, 0.7), 0)])
def test_a_sudden_change_of_light_is_followed_at_once(gain, offset):
    model, lit = trained(), backdrop() * gain + offset
    assert is_the_square(model.apply(filmed(with_square(lit, (255, 0, 0)))[0]))
    assert np.abs(model.background_image() - lit.clip(0, 255)).mean() < 2


def test_a_large_object_is_not_taken_for_light():
    picture = backdrop()
    picture[:, :40] = RED
    mask = trained().apply(filmed(picture)[0])
    assert mask[:, :40].all()
    assert not mask[:, 40:].any()


@pytest.mark.parametrize("before", [backdrop()[::-1], 0 * backdrop()], ids=["cut", "black"])
def test_a_new_scene_is_learnt_afresh(before):
    model = BackgroundModel()
    model.apply_stack(filmed(before, 200))
    assert not model.apply_stack(filmed(backdrop(), 20))[12:].any()
    assert is_the_square(model.apply(filmed(with_square(backdrop()))[0]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frames: frames / 255,
        lambda frames: frames.astype(np.float32),
        lambda frames: frames.astype(np.int64),
        lambda frames: frames.astype(np.uint16) * 257,
        lambda frames: np.asfortranarray(frames),
        lambda frames: np.broadcast_to(frames, frames.shape),
        lambda frames: np.concatenate([frames, frames[..., :1]], axis=-1),
    ],
    ids=["0 to 1", "float32", "int64", "16 bits", "strided", "read-only", "alpha"],
)
def test_dtypes_and_layouts_do_not_matter(busy, convert):
    masks = BackgroundModel().apply_stack(convert(busy))
    assert np.mean(masks != BackgroundModel().apply_stack(busy)) < 1e-4


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (65, 1), (3, 3, 3)])
def test_tiny_frames(shape):
    model = BackgroundModel()
    assert not model.apply_stack(np.full((20, *shape), 50, np.uint8)).any()
    assert model.apply(np.full(shape, 200, np.uint8)).all()
    assert model.background_image().shape == shape


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((40, 61, 3)), "61 x 45 colour.*61 x 40 colour"),
        (np.zeros((45, 61)), "61 x 45 grey"),
        (with_square(backdrop(), np.nan), "NaN.*row 10, column 15"),
        (np.zeros((45, 61, 2)), "shape"),
        (np.zeros((0, 0)), "shape"),
        (None, "shape"),
        (np.full((45, 61), "a"), "numbers"),
        (np.broadcast_to(np.uint8(0), (10_000, 10_000)), "limit of 33,177,600 pixels"),
    ],
)
def test_a_bad_frame_is_refused_and_changes_nothing(frame, message):
    model = trained(2)
    before = pickle.dumps(model)
    with pytest.raises(latentia.InputError, match=message):
        model.apply(frame)
    assert pickle.dumps(model) == before


def test_bad_settings_are_named():
    for name, value in {"n_components": 1, "history": 0, "threshold": np.nan, "shadow": 2}.items():
        with pytest.raises(latentia.InputError, match=name):
            BackgroundModel(**{name: value})
    with pytest.raises(latentia.InputError, match="learning_rate"):
        BackgroundModel().apply(backdrop(), learning_rate=-1)
    with pytest.raises(latentia.InputError, match="no background yet"):
        BackgroundModel().background_image()
