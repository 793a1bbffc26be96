"""Image segmentation, on scenes whose regions are known."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, special, stats
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_sample_image
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture as Reference

import latentia
from latentia import FitWarning, InputError, vision
from latentia.backends.numba.potts import mean_field
from latentia.vision import grid, images

Y, X = np.mgrid[:120, :130]
DISC = np.hypot(Y - 60, X - 65) < 30
SHAPES = {
    "blobs": lambda count, rng: ndimage.gaussian_filter(rng.normal(size=(count, *X.shape)), (0, 9, 9)).argmax(
        axis=0
    ),
    "tiles": lambda count, rng: (Y // 23 + X // 19) % count,
    "rings": lambda count, rng: (np.hypot(Y - 50, X - 70) // 15).astype(int) % count,
}


def scene(shape="blobs", count=3, channels=3, gap=3.0):
    """Unit noise, around means that are `gap` or more apart."""
    rng = np.random.default_rng(count)
    truth = SHAPES[shape](count, rng)
    means = np.arange(count)[:, None] if channels == 1 else np.vstack([np.zeros(3), np.eye(3)])
    return rng.normal(gap * means[truth]), truth


def error(truth, labels):
    table = contingency_matrix(truth.ravel(), labels.ravel())
    return 1 - table[linear_sum_assignment(table, maximize=True)].sum() / truth.size


def overlap(labels, mask):
    return np.sum((labels > 0) & mask) / np.sum((labels > 0) | mask)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "channels", "gap"), [(2, 1, 1.2), (5, 1, 2), (4, 3, 1.2), (3, 3, 3)])
def test_makes_under_a_quarter_of_the_plain_mixtures_errors(shape, count, channels, gap):
    image, truth = scene(shape, count, channels, gap)
    pixels = image.reshape(-1, channels)
    plain = Reference(count, random_state=0).fit(pixels[::5]).predict(pixels)
    assert error(truth, vision.segment(image, count)) < error(truth, plain) / 4


@pytest.mark.parametrize(("count", "channels"), [(1, 1), (2, 3), (4, 3), (5, 1)])
def test_auto_finds_the_regions_and_their_means(count, channels):
    image, truth = scene("blobs", count, channels, 2)
    found = vision.segmentation_of(image)
    assert found.converged
    assert len(found.shares) == count
    means = np.array([image[truth == k].mean(axis=0) for k in range(count)])
    distances = np.linalg.norm(means[:, None] - found.mixtures[0].means_, axis=2)
    assert distances.min(axis=1).max() < 0.1


def test_auto_gives_a_photo_a_few_regions_from_dark_to_light():
    found = vision.segmentation_of(load_sample_image("china.jpg")[::3, ::3])
    assert 3 <= len(found.shares) <= 8
    assert (np.diff(found.mixtures[0].means_.sum(axis=1)) > 0).all()


def test_beliefs_solve_the_mean_field_equations():
    evidence = np.random.default_rng(0).normal(size=(3, 21, 17)).astype(np.float32)
    beliefs = mean_field(evidence, 0.1, 2)
    votes = ndimage.convolve(beliefs, np.array([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]), mode="constant")
    np.testing.assert_allclose(beliefs, special.softmax(evidence + 0.1 * votes, axis=0), atol=2e-3)


def test_units_and_redundant_channels_change_nothing():
    image = scene(channels=1)[0][..., 0]
    labels = vision.segment(image, 3)
    for other in image * 1e-9, image * 1e3 + 1e9, image.astype(">f4"), np.dstack([image, image, 0 * image]):
        assert np.mean(vision.segment(other, 3) != labels) < 1e-3


def test_threads_change_nothing_and_tiles_leave_no_seams(monkeypatch):
    image = scene(gap=1.5)[0]
    whole = vision.segment(image, 3)
    monkeypatch.setattr(grid, "_TILE", 48)
    tiled = vision.segment(image, 3, n_jobs=1)
    np.testing.assert_array_equal(tiled, vision.segment(image, 3, n_jobs=3))
    assert np.mean(tiled != whole) < 1e-3


def test_a_clean_drawing_keeps_its_thin_lines():
    drawing = np.where(DISC, 2, (X == 9) | (Y == 5))
    np.testing.assert_array_equal(vision.segment(drawing), drawing)
    np.testing.assert_array_equal(vision.segment(DISC, 2), DISC)
    np.testing.assert_array_equal(vision.segment(DISC, 2, smoothness=0), DISC)
    np.testing.assert_array_equal(vision.segment(DISC, box=(25, 20, 80, 80)), DISC)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (30, 30, 3)])
def test_a_flat_image_is_one_region(shape):
    with pytest.warns(FitWarning, match="only 1 of the 3"):
        assert not vision.segment(np.full(shape, 7), 3).any()


def test_transparent_and_nan_pixels_play_no_part():
    image, truth = scene()
    labels = vision.segment(np.where(DISC[..., None], np.nan, image), 3)
    hidden = np.dstack([np.where(DISC[..., None], 1e6, image), ~DISC])
    np.testing.assert_array_equal(vision.segment(hidden, 3), labels)
    np.testing.assert_array_equal(labels < 0, DISC)
    assert error(truth[~DISC], labels[~DISC]) < 0.01


def test_a_saved_mixture_describes_the_image_and_applies_again(tmp_path):
    image = scene()[0]
    found = vision.segmentation_of(image, 3)
    (mixture,) = found.mixtures
    parts = zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True)
    density = sum(weight * stats.multivariate_normal(*own).pdf(image) for weight, *own in parts)
    assert found.log_likelihood == pytest.approx(np.log(density).sum())
    assert found.shares[1] == pytest.approx(np.mean(found.labels == 1))
    np.testing.assert_allclose(found.colours[1], image[found.labels == 1].mean(axis=0))
    mixture.save(tmp_path / "model")
    np.testing.assert_array_equal(vision.segment(image, latentia.load(tmp_path / "model")), found.labels)
    plain = mixture.predict(image.reshape(-1, 3)).reshape(X.shape)
    np.testing.assert_array_equal(vision.segment(image, mixture, smoothness=0), plain)
    with pytest.raises(InputError, match="3 channel"):
        vision.segment(image[..., 0], mixture)


@pytest.mark.parametrize("sketch_pixels", [2**16, 2**12])
def test_a_box_or_scribbles_cut_out_a_two_coloured_object(sketch_pixels, monkeypatch, tmp_path):
    monkeypatch.setattr(grid, "_SKETCH_PIXELS", sketch_pixels)
    colours = np.array([[0, 0, 3], [0, 3, 0], [3, 0, 0], [3, 3, 3]])
    image = np.random.default_rng(0).normal(colours[np.where(DISC, 2 + (X > 65), Y > 70)])
    found = vision.segmentation_of(image, box=(25, 20, 80, 80))
    assert found.is_mask
    assert overlap(found.labels, DISC) > 0.97
    strokes = np.zeros((*X.shape, 3), np.uint8)
    strokes[61, 40:90, 1] = strokes[:, 11, 0] = strokes[20, 60, 1] = 255
    Image.fromarray(strokes).save(tmp_path / "strokes.png")
    labels = vision.segment(image, scribbles=tmp_path / "strokes.png")
    assert overlap(labels, DISC) > 0.97
    assert labels[20, 60] == 1


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones(5), {}, "height, width"),
        (np.ones((3, 9, 9)), {}, "1 to 4 channels"),
        (np.ones((9, 9), complex), {}, "real numbers"),
        (np.zeros((9, 9, 4)), {}, "transparent"),
        (X, {"n_components": 0}, "n_components"),
        (X, {"n_components": 65}, "at most 64"),
        (X, {"smoothness": -1}, "smoothness"),
        (X, {"box": (1, 2, 3)}, "four whole numbers"),
        (X, {"box": (200, 0, 9, 9)}, "no pixel"),
        (X, {"box": (0, 0, 999, 999)}, "Nothing marks the background"),
        (X, {"scribbles": DISC}, "-1 elsewhere"),
        (X, {"scribbles": DISC[1:]}, "shape"),
        (X, {"scribbles": DISC - 1}, "Nothing marks the foreground"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(InputError, match=message):
        vision.segment(image, **options)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("1", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "tif"), ("CMYK", "tif"), ("CMYK", "jpg")],
)
def test_reads_every_mode(mode, suffix, tmp_path):
    Image.fromarray(DISC * np.uint8(255)).convert(mode).save(path := tmp_path / f"disc.{suffix}", quality=95)
    assert overlap(vision.segment(path, 2), DISC) > 0.9


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_reads_16_bits_upright(suffix, tmp_path):
    pixels, exif = (X * 400 + Y).astype(np.uint16), Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter clockwise.
    Image.fromarray(pixels).save(path := tmp_path / f"deep.{suffix}", exif=exif)
    np.testing.assert_array_equal(vision.read_image(path), np.rot90(pixels, -1))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_truncated_and_huge_images_are_refused(suffix, tmp_path, monkeypatch):
    Image.fromarray((X * Y).astype(np.uint8)).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=f"cut.{suffix} is truncated"):
        vision.segment(path)
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match=f"cut.{suffix} is past the limit of 1,000"):
        vision.read_image(path)


def test_writers_keep_labels_exact(tmp_path):
    labels = np.where(DISC, -1, X % 7)
    for name in "labels.png", "labels.tif":
        vision.write_labels(labels, tmp_path / name)
        with Image.open(tmp_path / name) as written:
            np.testing.assert_array_equal(written, labels % 256)
    vision.write_mask(labels, tmp_path / "mask.png")
    np.testing.assert_array_equal(vision.read_image(tmp_path / "mask.png"), 255 * (labels > 0))
    vision.write_overlay(X / 9, labels, tmp_path / "overlay.png")
    picture = vision.read_image(tmp_path / "overlay.png")
    np.testing.assert_array_equal((picture == 255).all(axis=2), DISC)
    with pytest.raises(InputError, match="lossless"):
        vision.write_labels(labels, tmp_path / "labels.jpg")


def test_small_regions_survive_the_sampling_of_a_large_image(monkeypatch):
    monkeypatch.setattr(grid, "_SKETCH_PIXELS", 2**13)
    truth = (np.indices((600, 600)) // 14).sum(axis=0) % 2
    assert error(truth, vision.segment(np.random.default_rng(0).normal(2 * truth))) < 0.03
