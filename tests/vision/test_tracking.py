import csv
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from latentia import InputError
from latentia.vision.motion import track_video
from latentia.vision.tracking import Tracker
from latentia.vision.video import Video, writing_video

FPS = Fraction(25)
SUFFIXES = [".mp4", ".mov", ".mkv", ".avi", ".webm"]


def mask_of(*boxes):
    mask = np.zeros((200, 300), np.uint8)
    for x, y, width, height in np.rint(boxes).astype(int):
        mask[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = 255
    return mask


def follow(masks, **settings):
    tracker = Tracker(**settings)
    return [tracker.update(mask) for mask in masks]


def ids(frames):
    return {box.id for boxes in frames for box in boxes}


def id_at(boxes, x, y):
    return min(boxes, key=lambda box: np.hypot(box.x - x, box.y - y)).id


def test_boxes_are_exact_and_flashes_get_no_id():
    frames = follow(mask_of((10 + 3 * f, 51, 21, 30), (200, 100, 20, 20 * (f == 6))) for f in range(20))
    assert frames[:3] == [[], [], []]
    assert frames[3:] == [[(1, 10 + 3 * f, 51, 21, 30, False)] for f in range(3, 20)]


@pytest.mark.parametrize("seed", range(12))
def test_ids_survive_a_crossing(seed):
    random = np.random.default_rng(seed)
    angles = random.uniform(0, 2 * np.pi) + np.array([0, random.uniform(1, np.pi)])
    velocities = random.uniform(1.5, 3, (2, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    sizes = random.integers(12, 26, (2, 2))
    paths = [(140, 90) + velocities * f for f in range(-28, 28)]
    frames = follow(
        mask_of(*np.hstack([corners, sizes + random.integers(0, 5, (2, 2))])) for corners in paths
    )
    assert ids(frames) == {1, 2}
    assert all(box.merged for box in frames[28])
    assert [id_at(frames[5], *at) for at in paths[5]] == [id_at(frames[-1], *at) for at in paths[-1]]


@pytest.mark.parametrize("obstacle", [4, 14, 50])
def test_an_id_survives_an_obstacle(obstacle):
    masks = [mask_of((20 + 3 * f, 50, 24, 30)) & ~mask_of((120, 0, obstacle, 200)) for f in range(70)]
    frames = follow(masks)
    assert ids(frames) == {1}
    assert frames[-1] == [(1, 227, 50, 24, 30, False)]


def test_an_id_is_not_reused_after_a_long_absence_or_an_exit():
    masks = [mask_of((100, 50, 20, 20 * (not 10 < f < 30))) for f in range(40)]
    assert ids(follow(masks, patience=10)) == {1, 2}
    assert ids(follow(masks, patience=25)) == {1}
    assert ids(follow(mask_of((240 + 4 * f, 50, 20, 20), (380 - 4 * f, 50, 20, 20)) for f in range(40))) == {
        1,
        2,
    }


def test_a_pair_that_parts_gets_two_ids():
    frames = follow(mask_of((130 - f / 2, 3 * f, 15, 30), (140 + f / 2, 3 * f, 15, 30)) for f in range(50))
    assert [box.width for box in frames[-1]] == [15, 15]


def test_a_wire_does_not_join_a_region():
    frames = follow((mask_of((50, 50, 30, 30), (0, 60, 300, 1)) for _ in range(5)), min_area=100)
    assert [box.width < 45 for box in frames[-1]] == [True]


def pictures(n_frames=50, height=64, width=96):
    background = np.linspace(80, 160, width).astype(np.uint8)[None, :, None] * np.ones(
        (height, 1, 3), np.uint8
    )
    for f in range(n_frames):
        picture = background.copy()
        if f >= 10:
            picture[20:36, (f - 10) * 2 % 80 :][:, :12] = (230, 30, 30)
        yield picture


def write_clip(path, **shape):
    pytest.importorskip("av")
    with writing_video(path, FPS) as write:
        for f, picture in enumerate(pictures(**shape)):
            write(f / FPS, picture)
    return path


def encode(path, frames, rotation=0, options=None):
    av = pytest.importorskip("av")
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("libx264", FPS)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_video_becomes_boxes_and_an_annotated_copy(tmp_path, suffix):
    clip, boxes, annotated = (
        write_clip(tmp_path / f"in{suffix}"),
        tmp_path / "b.csv",
        tmp_path / f"out{suffix}",
    )
    result = track_video(clip, boxes, annotated)
    assert (result.n_frames, result.width, result.height, result.fps) == (50, 96, 64, 25)
    assert np.abs(result.background.astype(int) - next(pictures())).mean() < 4
    rows = list(csv.DictReader(boxes.read_text().splitlines()))
    (track,) = result.tracks
    assert (track.n_frames, track.last_frame) == (len(rows), 49)
    assert track.end == pytest.approx((84, 28), abs=5)
    for row in rows:
        frame = int(row["frame"])
        assert float(row["time"]) == pytest.approx(frame / 25)
        centre = [int(row["x"]) + int(row["width"]) / 2, int(row["y"]) + int(row["height"]) / 2]
        assert centre == pytest.approx([2 * (frame - 10) + 6, 28], abs=5)  # Compression leaves a smear.
    changes = [
        np.abs(a.astype(int) - b).max() for (_, a), (_, b) in zip(Video(clip), Video(annotated), strict=True)
    ]
    assert changes[0] < 20 < 80 < changes[-1]


def test_a_given_model_goes_on_learning(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    model = track_video(clip).model
    assert track_video(clip, model=model).model is model
    with pytest.raises(InputError, match="frame size changed"):
        track_video(
            write_clip(tmp_path / "odd.mp4", height=51), tmp_path / "b.csv", tmp_path / "a.mp4", model=model
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip.mp4", "odd.mp4"]


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for n_frames in (50, 50, 250):  # The first run pays for imports.
        clip = write_clip(tmp_path / "clip.mp4", n_frames=n_frames)
        tracemalloc.start()
        track_video(clip, tmp_path / "b.csv", tmp_path / "a.mp4")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_frames_come_upright(tmp_path, rotation):
    frames = list(pictures(12))
    *_, (_, last) = Video(encode(tmp_path / "phone.mp4", frames, rotation))
    assert np.abs(last.astype(int) - np.rot90(frames[-1], rotation // 90)).mean() < 5


@pytest.mark.parametrize("share", [0.05, 0.6])
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".streamable.mp4"])
def test_a_truncated_video_fails_before_any_work(tmp_path, suffix, share):
    clip = tmp_path / f"clip{suffix}"
    if suffix in SUFFIXES:
        write_clip(clip, n_frames=100)
    else:
        encode(clip, list(pictures(100)), options={"movflags": "faststart"})
    assert Video(clip).n_frames == 100
    clip.write_bytes(clip.read_bytes()[: int(share * clip.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated|no video"):
        Video(clip)


def test_a_change_of_size_within_a_video_leaves_the_outputs_alone(tmp_path):
    parts = [encode(tmp_path / "part.h264", list(pictures(20, height))).read_bytes() for height in (64, 48)]
    clip, boxes = tmp_path / "clip.h264", tmp_path / "boxes.csv"
    clip.write_bytes(b"".join(parts))
    boxes.write_text("earlier")
    with pytest.raises(InputError, match="from 96 x 64 to 96 x 48 at frame 20"):
        track_video(clip, boxes, tmp_path / "annotated.mp4")
    assert boxes.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [("empty.mp4", b""), ("notes.txt", b"hello\n" * 500), ("junk.avi", bytes(range(256)) * 9),
     ("still.pgm", b"P5 2 2 255 abcd")],
)  # fmt: skip
def test_other_files_are_refused(tmp_path, name, content):
    pytest.importorskip("av")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        track_video(tmp_path / name)


def test_bad_paths_are_refused(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    with pytest.raises(FileNotFoundError, match="absent"):
        track_video(tmp_path / "absent.mp4")
    with pytest.raises(InputError, match="also the input"):
        track_video(clip, annotated=clip)
    with pytest.raises(InputError, match="must end in"):
        track_video(clip, annotated=tmp_path / "out.png")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"pip install.*video"):
        track_video("clip.mp4")
