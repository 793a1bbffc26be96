"""What differs between releases of PyAV."""

from fractions import Fraction

import numpy as np
import pytest

from latentia.vision.video import Video, writing_video

av = pytest.importorskip("av")
pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")
BLACK = np.zeros((32, 48, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_title_that_is_not_utf8_does_not_matter(tmp_path, suffix):
    path = tmp_path / f"clip{suffix}"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25)
        stream.codec_context.height, stream.codec_context.width = BLACK.shape[:2]
        container.metadata["title"] = stream.metadata["title"] = "cafe noir"
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(BLACK, "rgb24")))
        container.mux(stream.encode())
    assert b"cafe noir" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe noir", "café noir".encode("latin-1")))
    assert [pixels.shape for _, pixels in Video(path)] == [BLACK.shape] * 5


def test_the_rate_is_a_fraction_and_times_are_floats(tmp_path):
    rate = Fraction(30000, 1001)
    with writing_video(tmp_path / "clip.mp4", rate) as write:
        for index in range(10):
            write(index / rate, BLACK)
    video = Video(tmp_path / "clip.mp4")
    assert (type(video.fps), video.fps) == (Fraction, rate)
    assert [time for time, _ in video] == [float(index / rate) for index in range(10)]
