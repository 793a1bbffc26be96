"""Reading and writing video files, a frame at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.core.errors import InputError, import_extra
from latentia.core.files import FilePath, replacing
from latentia.vision.frames import check_frame_size

if TYPE_CHECKING:  # PyAV is optional.
    from av.container import InputContainer

_H264 = ("libx264", {"preset": "veryfast", "crf": "20"})
_VP9 = ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"})
_ENCODERS = {".mp4": _H264, ".mov": _H264, ".mkv": _H264, ".avi": _H264, ".webm": _VP9}
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would render these as an animation.
_SLACK_FRAMES = 3  # Headers round their durations, and some count the decoder's delay.


class Video:
    """A whole video file. Iterating gives each frame's time in seconds and upright RGB pixels."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        with self._opened() as (container, stream):
            check_frame_size(stream.codec_context.height, stream.codec_context.width)
            rate = stream.guessed_rate or 25  # From PyAV 19 on it is not a Fraction.
            self.fps = Fraction(rate.numerator, rate.denominator)
            self.n_frames = self._count_frames(container, stream)

    def __iter__(self) -> Generator[tuple[float, np.ndarray]]:
        with self._opened() as (container, stream):
            first, start, time = None, None, -1 / float(self.fps)
            for index, frame in enumerate(container.decode(stream)):
                # AVI records only the order of decoding, and a raw stream has no timestamps at all.
                stamp = frame.dts if container.format.name == "avi" else frame.pts
                if first is None:
                    first, start = frame, stamp
                if (frame.width, frame.height) != (first.width, first.height):
                    raise InputError(
                        f"The frame size of {self.path} changes from {first.width} x {first.height} to "
                        f"{frame.width} x {frame.height} at frame {index}: convert it to one size first"
                    )
                stated = time if None in (stamp, start) else float((stamp - start) * stream.time_base)
                time = stated if stated > time else time + 1 / float(self.fps)
                yield time, np.rot90(frame.to_ndarray(format="rgb24"), round(first.rotation / 90))
            if first is None:
                raise InputError(f"{self.path} is damaged: none of its frames can be decoded")

    @contextmanager
    def _opened(self) -> Iterator[tuple["InputContainer", Any]]:
        av = import_extra("av", "video")
        if not self.path.is_file():
            raise FileNotFoundError(f"There is no video file at {self.path}")
        # PyAV 18, the last for Python 3.11, fails on a title that is not UTF-8 unless told otherwise.
        # Later releases accept one, and have no such argument.
        leniency = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
        try:
            # With only the file protocol, a playlist cannot send FFmpeg to the network.
            options = {"protocol_whitelist": "file"}
            with av.open(self.path.resolve(), container_options=options, **leniency) as container:
                stream = container.streams.best("video")
                if stream is None or stream.codec_context is None or container.format.name in _TEXT_FORMATS:
                    raise InputError(f"{self.path} holds no video that can be decoded")
                yield container, stream
        except PermissionError:
            raise
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is truncated, damaged or not a video ({error.strerror})"
            ) from error

    def _count_frames(self, container: "InputContainer", stream: Any) -> int:
        """Skim the packets without decoding them, so that a truncated file fails before any work is done."""
        n_frames, end, cut_short = 0, 0.0, False
        for packet in container.demux():
            if packet.size:
                n_frames += packet.stream_index == stream.index
                cut_short = packet.is_corrupt
                end = max(
                    end, float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
                )
        promised = (container.duration or 0) / 1e6
        if container.format.name == "avi":  # FFmpeg shortens an AVI's duration to fit what is left of it.
            promised = float(stream.frames * stream.time_base)
        if cut_short or 0 < end < promised - _SLACK_FRAMES / self.fps:
            raise InputError(
                f"{self.path} is truncated: its data breaks off at {end:.1f} s of {promised:.1f} s"
            )
        if n_frames < 2:
            raise InputError(f"{self.path} has {n_frames} frame(s): it is a still image, or truncated")
        return n_frames


@contextmanager
def writing_video(path: FilePath, fps: Fraction) -> Iterator[Callable[[float, np.ndarray], None]]:
    """Yield a function that takes a frame's time and RGB pixels. The file appears only on success."""
    av = import_extra("av", "video")
    suffix = Path(path).suffix.lower()
    if suffix not in _ENCODERS:
        raise InputError(
            f"Cannot write a video to {path}: its name must end in one of {', '.join(_ENCODERS)}"
        )
    encoder, options = _ENCODERS[suffix]
    with replacing(path) as draft, av.open(draft, "w") as container:
        stream = container.add_stream(encoder, fps, dict(options), pix_fmt="yuv420p")
        tick = -1

        def write(time: float, pixels: np.ndarray) -> None:
            nonlocal tick
            height, width, _ = pixels.shape
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")  # As 4:2:0 colour needs.
            if tick < 0:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            frame.pts = tick = max(tick + 1, round(time * fps))
            frame.time_base = 1 / fps
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
