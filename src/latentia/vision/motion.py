"""From a video file to tracks: a table of boxes and an annotated video."""

import colorsys
import csv
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
from PIL import Image, ImageDraw
from tqdm.auto import tqdm

from latentia.core.documentation import documented
from latentia.core.files import FilePath, check_outputs, replacing
from latentia.vision.background import BackgroundModel
from latentia.vision.tracking import Box, Tracker
from latentia.vision.video import Video, writing_video

_STACK_FRAMES, _STACK_BYTES = 16, 2**26
_PATIENCE_SECONDS, _MIN_SECONDS = 1.5, 0.25


@dataclass(frozen=True)
class TrackSummary:
    """One track. `start` and `end` are the (x, y) of its first and last box's centre."""

    id: int
    first_frame: int
    last_frame: int
    n_frames: int  # In which it has a box.
    start: tuple[float, float]
    end: tuple[float, float]
    distance: float = 0.0  # Along its path, in pixels.


@dataclass(frozen=True)
class TrackedVideo:
    """What `track_video` found.

    Attributes
    ----------
    n_frames, width, height, fps : int, int, int, float
        The video's length, size and frames per second.
    tracks : tuple of TrackSummary
        Each has `id`, `first_frame`, `last_frame`, `n_frames`, `start`, `end` and `distance`.
    background : uint8 ndarray of shape (height, width, 3)
        The empty scene at the end.
    model : BackgroundModel
        To save, or to go on with in the camera's next file.

    Examples
    --------
    >>> import av
    >>> import numpy as np
    >>> from latentia import vision
    >>> with av.open("still.mp4", "w") as clip:
    ...     stream = clip.add_stream("libx264", 25, width=64, height=48)
    ...     for frame in [*map(av.VideoFrame.from_ndarray, np.zeros((5, 48, 64, 3), np.uint8)), None]:
    ...         clip.mux(stream.encode(frame))
    >>> found = vision.track_video("still.mp4")
    >>> found.n_frames, found.tracks, found.background.shape
    (5, (), (48, 64, 3))
    """

    n_frames: int
    width: int
    height: int
    fps: float
    tracks: tuple[TrackSummary, ...]
    background: np.ndarray = field(repr=False)
    model: BackgroundModel


@documented()
def track_video(
    path: FilePath,
    boxes: FilePath | None = None,
    annotated: FilePath | None = None,
    *,
    model: BackgroundModel | None = None,
    tracker: Tracker | None = None,
    learning_rate: float | None = None,
    verbose: bool = False,
) -> TrackedVideo:
    """Track what moves in a video from a fixed camera, holding only a few frames at a time.

    It needs the `video` extra. Each output appears whole or not at all.

    Parameters
    ----------
    path : path
        The video.
    boxes : path
        A CSV file to write, with a row for each track in each frame.
    annotated : path
        A video to write, with the boxes drawn in: `.mp4`, `.mov`, `.mkv`, `.avi` or `.webm`.
    model : BackgroundModel
        Your own settings, or a model to go on from. It learns in place.
    tracker : Tracker
        Your own settings. The default suits the video's frame rate.
    learning_rate : float
        As in `BackgroundModel.apply`.
    verbose : bool
        Whether to show a progress bar.

    Returns
    -------
    TrackedVideo
        `n_frames`, `width`, `height`, `fps`, `tracks`, `background` and `model`.

    Examples
    --------
    >>> import av
    >>> import numpy as np
    >>> from latentia import vision
    >>> frames = np.full((50, 96, 128, 3), 100, np.uint8)
    >>> for step in range(30, 50):
    ...     frames[step, 40:56, 3 * step - 80 : 3 * step - 64] = 230
    >>> with av.open("clip.mp4", "w") as clip:
    ...     stream = clip.add_stream("libx264", 25, width=128, height=96)
    ...     for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
    ...         clip.mux(stream.encode(frame))
    >>> found = vision.track_video("clip.mp4", boxes="boxes.csv")
    >>> found.n_frames, len(found.tracks)
    (50, 1)
    """
    check_outputs([file for file in (boxes, annotated) if file is not None], [path])
    video = Video(path)
    model = model or BackgroundModel()
    tracker = tracker or Tracker(
        patience=max(5, round(_PATIENCE_SECONDS * video.fps)),
        min_frames=int(np.clip(round(_MIN_SECONDS * video.fps), 4, 8)),
    )
    tracks: dict[int, TrackSummary] = {}
    with ExitStack() as stack:
        table = write_frame = None
        if boxes is not None:
            table = csv.writer(
                stack.enter_context(stack.enter_context(replacing(boxes)).open("w", newline=""))
            )
            table.writerow(["frame", "time", *Box._fields])
        if annotated is not None:
            write_frame = stack.enter_context(writing_video(annotated, video.fps))
        frames = _with_masks(stack.enter_context(closing(iter(video))), model, learning_rate)
        bar = stack.enter_context(tqdm(frames, total=video.n_frames, unit=" frames", disable=not verbose))
        for index, (time, pixels, mask) in enumerate(bar):
            found = tracker.update(mask)
            for box in found:
                tracks[box.id] = _extended(tracks.get(box.id), index, box)
            if table:
                table.writerows((index, round(time, 4), *box[:-1], int(box.merged)) for box in found)
            if write_frame:
                write_frame(time, draw_boxes(pixels, found))
        height, width = mask.shape
        background = model.background_image()
    return TrackedVideo(index + 1, width, height, float(video.fps), tuple(tracks.values()), background, model)


def draw_boxes(frame: np.ndarray, boxes: list[Box]) -> np.ndarray:
    """A copy of a uint8 frame in RGB, with each box and its id in that id's own colour.

    Parameters
    ----------
    frame : uint8 ndarray of shape (height, width) or (height, width, 3)
        It is left as it is.
    boxes : list of Box
        From `Tracker.update`.

    Returns
    -------
    uint8 ndarray of shape (height, width, 3)

    Examples
    --------
    >>> import numpy as np
    >>> from latentia import vision
    >>> frame = np.pad(np.full((10, 10), 255, np.uint8), 20)
    >>> vision.draw_boxes(frame, vision.Tracker(min_frames=1).update(frame)).shape
    (50, 50, 3)
    """
    image = Image.fromarray(frame).convert("RGB")
    draw = ImageDraw.Draw(image)
    line, font_size = max(1, min(image.size) // 250), max(10, min(image.size) // 36)
    for box in boxes:
        hue = box.id * 0.618 % 1  # Steps of the golden ratio keep near ids far apart.
        colour = tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.75, 1))
        draw.rectangle((box.x, box.y, box.x + box.width - 1, box.y + box.height - 1), None, colour, line)
        corner = box.x, max(0, box.y - font_size - 2 * line)
        draw.text(corner, str(box.id), colour, font_size=font_size, stroke_width=1, stroke_fill="black")
    return np.asarray(image)


def _with_masks(
    frames: Iterator[tuple[float, np.ndarray]], model: BackgroundModel, learning_rate: float | None
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    for first in frames:
        n_more = min(_STACK_FRAMES - 1, _STACK_BYTES // first[1].nbytes)
        times, pictures = zip(*chain([first], islice(frames, n_more)), strict=True)
        yield from zip(times, pictures, model.apply_stack(pictures, learning_rate), strict=True)


def _extended(track: TrackSummary | None, frame: int, box: Box) -> TrackSummary:
    centre = box.x + box.width / 2, box.y + box.height / 2
    if track is None:
        return TrackSummary(box.id, frame, frame, 1, centre, centre)
    distance = track.distance + math.dist(track.end, centre)
    return replace(track, last_frame=frame, n_frames=track.n_frames + 1, end=centre, distance=distance)
