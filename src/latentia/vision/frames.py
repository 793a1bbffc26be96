"""Checking frames and bringing them to one layout and scale."""

import numpy as np

from latentia.core.errors import InputError

MAX_FRAME_PIXELS = 7680 * 4320

_USUAL_WHITES = (1, 255, 4095, 65535)
_OVERSHOOT = 2  # Noise and filters take floating-point frames past white.


def check_frame_size(height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise InputError(
            f"A frame of {width} x {height} is past the limit of {MAX_FRAME_PIXELS:,} pixels (8K video): "
            "scale it down first"
        )


def checked_frames(frames: np.ndarray) -> np.ndarray:
    """A stack as (n_frames, height, width, 1 or 3), without alpha."""
    shape = frames.shape[1:]
    if frames.ndim == 3:
        frames = frames[..., None]
    if frames.ndim != 4 or frames.shape[3] not in (1, 3, 4) or 0 in shape:
        raise InputError(f"A frame must be (height, width) or (height, width, 3), but its shape is {shape}")
    if frames.dtype.kind not in "buif":
        raise InputError(f"A frame must hold real numbers, not {frames.dtype}")
    check_frame_size(*shape[:2])
    frames = frames[..., :3]
    if frames.dtype.kind == "f" and not np.isfinite(frames).all():
        _, row, column, _ = np.argwhere(~np.isfinite(frames))[0]
        raise InputError(f"A frame has NaN or infinity at row {row}, column {column}: fill it in first")
    return frames


def guess_white(frames: np.ndarray) -> float | None:
    """The value of white, going by the first frame that is not black. None if there is no such frame."""
    if frames.dtype == np.uint8:
        return 255.0
    for frame in frames:
        if (peak := float(frame.max())) > 0:
            whites = _USUAL_WHITES[1:] if frames.dtype.kind in "ui" else _USUAL_WHITES
            return float(next((white for white in whites if peak <= _OVERSHOOT * white), peak))
    return None


def grey_levels(frames: np.ndarray, white: float) -> np.ndarray:
    """Contiguous uint8 or float32 frames in which white is 255."""
    if frames.dtype == np.uint8:
        return np.ascontiguousarray(frames)
    levels = np.multiply(frames, 255 / white, dtype=np.result_type(frames.dtype, np.float32))
    return np.ascontiguousarray(levels.clip(-1e6, 1e6, out=levels), np.float32)  # Squares stay finite.


def describe_shape(shape: tuple[int, ...]) -> str:
    height, width, n_channels = shape
    return f"{width} x {height} {'grey' if n_channels == 1 else 'colour'}"
