"""Reading, checking and writing still images."""

from __future__ import annotations  # help() then shows the types' short names.

import colorsys
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.files import FilePath, replacing

_ARGUMENTS = """
image : array of shape (height, width) or (height, width, channels)
    Types other than uint8 are stretched from black to white.
labels : array of int, of shape (height, width)
    Each pixel's region, or -1 for none.
path : path
    A `.png`, `.tif`, `.tiff` or `.npy` file. It appears whole or not at all.
"""

_SETUP = """
>>> import numpy as np
>>> from latentia import vision
>>> image, labels = np.full((2, 3), 90, np.uint8), np.array([[0, 0, 1], [0, -1, 1]])
"""

MAX_IMAGE_PIXELS = 150_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_ABSENT = 255
# Steps of the golden ratio keep any number of hues apart.
_TINTS = np.array(
    [colorsys.hsv_to_rgb((0.6 + 0.382 * k) % 1, 0.85, 255 - 50 * (k // 5 % 3)) for k in range(256)], np.uint8
)


@documented(_ARGUMENTS, setup=_SETUP)
def read_image(path: FilePath) -> np.ndarray:
    """Read an image's first frame, turned upright by its EXIF tag.

    Parameters
    ----------
    path : path
        A PNG, JPEG, TIFF, BMP, GIF or WebP file of at most 150,000,000 pixels.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, channels)
        Grey or RGB, then any alpha. Grey files keep their 16 or 32 bits.

    Examples
    --------
    >>> vision.write_overlay(image, labels, "overlay.png")
    >>> vision.read_image("overlay.png").shape
    (2, 3, 3)
    """
    too_large = InputError(f"{path} is past the limit of {MAX_IMAGE_PIXELS:,} pixels: scale it down first")
    # Pillow's warning of large images would come before our limit.
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height <= MAX_IMAGE_PIXELS:
                ImageOps.exif_transpose(image, in_place=True)
                return _pixels_of(image)
        except Image.DecompressionBombError:
            pass
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise InputError(f"{path} is truncated, damaged or not a PNG, JPEG or TIFF image") from error
    raise too_large


def read_scribbles(path: FilePath) -> np.ndarray:
    """Strokes on a blank layer or a copy of the image: pure green is foreground, pure red background."""
    colours, present = split_alpha(read_image(path))
    green, red = (present & (colours >= pure - 40).all(axis=2) & (colours <= pure + 40).all(axis=2)
                  for pure in np.array([[0, 255, 0], [255, 0, 0]]))  # fmt: skip
    if not (green | red).any():
        raise InputError(f"{path} has no strokes of pure green (foreground) or pure red (background)")
    return np.where(green | red, green, np.int8(-1))


def split_alpha(image: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The colours (height, width, 1 or 3), and which pixels are present: neither transparent nor NaN."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
        raise InputError(
            f"An image must be (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}"
        )
    if pixels.dtype.kind not in "buif":
        raise InputError(f"An image must hold real numbers, not {pixels.dtype}")
    pixels = np.atleast_3d(pixels)
    present = np.ones(pixels.shape[:2], bool)
    if pixels.shape[2] % 2 == 0:
        pixels, present = pixels[..., :-1], pixels[..., -1] > 0
    if pixels.dtype.kind == "f":
        for plane in np.moveaxis(pixels, 2, 0):
            present &= np.isfinite(plane)
    return pixels, present


@documented(_ARGUMENTS, setup=_SETUP)
def overlay(image: ArrayLike, labels: ArrayLike, opacity: float = 0.4) -> np.ndarray:
    """The image as 8-bit RGB, with each region tinted and outlined. Pixels labelled -1 are white.

    Parameters
    ----------
    opacity : float
        The tint's strength, from 0 to 1.

    Returns
    -------
    uint8 ndarray of shape (height, width, 3)

    Examples
    --------
    >>> vision.overlay(image, labels, opacity=0)[0, 0].tolist()
    [90, 90, 90]
    """
    (pixels, present), regions = split_alpha(image), np.asarray(labels)
    if regions.shape != present.shape or not 0 <= opacity <= 1:
        raise InputError(f"The labels must have the shape {present.shape}, and opacity must be from 0 to 1")
    if pixels.dtype != np.uint8:
        low, high = np.percentile(pixels[present].astype(float), [0.1, 99.9])
        pixels = np.nan_to_num((pixels - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    tints = _TINTS[regions.astype(np.uint8)]
    colours = np.ascontiguousarray(np.broadcast_to(pixels, tints.shape))
    picture = np.array(Image.blend(Image.fromarray(colours), Image.fromarray(tints), opacity))
    border = np.zeros(regions.shape, bool)
    border[1:] = regions[1:] != regions[:-1]
    border[:, 1:] |= regions[:, 1:] != regions[:, :-1]
    picture[border], picture[regions < 0] = tints[border], 255
    return picture


@documented(_ARGUMENTS, setup=_SETUP)
def write_labels(labels: ArrayLike, path: FilePath) -> None:
    """Write a palette image whose pixel values are the labels, with 255 for -1, or else a `.npy` array.

    Examples
    --------
    >>> vision.write_labels(labels, "labels.npy")
    >>> np.load("labels.npy").tolist()
    [[0, 0, 1], [0, -1, 1]]
    """
    regions = np.asarray(labels)
    if regions.ndim != 2 or regions.dtype.kind not in "biu" or not -1 <= regions.min() <= regions.max() < 255:
        raise InputError("Labels must be a (height, width) array of whole numbers from -1 to 254")
    image = Image.fromarray(regions.astype(np.uint8))
    image.putpalette(_TINTS[:_ABSENT].tobytes() + bytes([255] * 3))
    _write_exactly(image, regions, path)


@documented(_ARGUMENTS, setup=_SETUP)
def write_mask(mask: ArrayLike, path: FilePath) -> None:
    """Write an image that is white where `mask` is positive and black elsewhere, or else a `.npy` array.

    Parameters
    ----------
    mask : array of shape (height, width)
        Booleans or numbers.

    Examples
    --------
    >>> vision.write_mask(labels == 1, "mask.png")
    >>> vision.read_image("mask.png").tolist()
    [[0, 0, 255], [0, 0, 255]]
    """
    chosen = np.asarray(mask) > 0
    _write_exactly(Image.fromarray(chosen * np.uint8(255)), chosen, path)


@documented(_ARGUMENTS, setup=_SETUP)
def write_overlay(image: ArrayLike, labels: ArrayLike, path: FilePath) -> None:
    """Write the picture that `overlay` makes.

    Parameters
    ----------
    path : path
        A PNG, JPEG or TIFF file. It appears whole or not at all.

    Examples
    --------
    >>> vision.write_overlay(image, labels, "overlay.png")
    >>> vision.read_image("overlay.png")[1, 1].tolist()
    [255, 255, 255]
    """
    check_picture_path(path)
    with replacing(path) as draft:
        Image.fromarray(overlay(image, labels)).save(draft)


def check_label_path(path: FilePath) -> None:
    _check_suffix(path, _LABEL_SUFFIXES, "labels, which need a lossless format,")


def check_picture_path(path: FilePath) -> None:
    _check_suffix(path, _PICTURE_SUFFIXES, "a picture")


def _check_suffix(path: FilePath, suffixes: tuple[str, ...], what: str) -> None:
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {what} to {path}: its name must end in one of {', '.join(suffixes)}")


def _write_exactly(image: Image.Image, array: np.ndarray, path: FilePath) -> None:
    check_label_path(path)
    with replacing(path) as draft:
        if draft.suffix.lower() == ".npy":
            with draft.open("wb") as file:
                np.save(file, array)
        else:
            image.save(draft)


def _pixels_of(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Converting these would clip them to 8 bits.
        grey, clear = np.array(image), image.info.get("transparency")
        return grey if clear is None else np.dstack([grey, grey != clear])
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.array(image if image.mode == mode else image.convert(mode))
