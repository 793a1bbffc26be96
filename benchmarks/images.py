"""Image segmentation against scikit-learn's plain mixture of the pixels."""

import numpy as np
from harness import Row, best, clock
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_sample_image
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture as Reference

from latentia import vision


def plain_labels(image, n_components):
    pixels = image.reshape(-1, image.shape[2]).astype(np.float32)
    return Reference(n_components, reg_covar=1e-3, random_state=0).fit(pixels).predict(pixels)


def wrong_pixels(truth, labels):
    table = contingency_matrix(truth.ravel(), labels.ravel())
    return truth.size - table[linear_sum_assignment(table, maximize=True)].sum()


def photo(width=4000, height=3000):
    enlarged = Image.fromarray(load_sample_image("china.jpg")).resize((width, height))
    grain = np.random.default_rng(0).integers(-4, 5, (height, width, 3), np.int16)
    image = (np.asarray(enlarged) + grain).clip(0, 255).astype(np.uint8)
    yield Row(
        f"Segment a {width} x {height} photo, K=5",
        best(lambda: vision.segment(image, 5)),
        "scikit-learn",
        clock(lambda: plain_labels(image, 5)),
        5,
        len(np.unique(vision.segment(image, 5))) == 5,
    )


def noisy_regions(size=256):
    rng = np.random.default_rng(0)
    for name, means in {"grey": np.arange(3.0)[:, None] * 1.5, "colour": np.eye(4, 3) * 1.5}.items():
        truth = ndimage.gaussian_filter(rng.normal(size=(len(means), size, size)), (0, 12, 12)).argmax(axis=0)
        image = rng.normal(means[truth])
        labels = vision.segment(image, len(means))
        yield Row(
            f"Noisy {name} regions, {size} x {size}, K={len(means)}",
            wrong_pixels(truth, labels),
            "scikit-learn",
            wrong_pixels(truth, plain_labels(image, len(means))),
            4,
            len(np.unique(labels)) == len(means),
            "wrong pixels",
        )


GROUPS = [photo, noisy_regions]
