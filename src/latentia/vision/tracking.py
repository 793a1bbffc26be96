"""Linking moving regions into tracks with stable ids.

A box is (left, top, right, bottom). Each track predicts its box at constant velocity. Tracks whose
predictions fall in one region share it, so that they keep their ids through a crossing, and the rest
are paired with regions by the Hungarian method.
"""

from __future__ import annotations  # help() then shows the types' short names.

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.vision.regions import find_regions

_MIN_AREA_SHARE = 4e-4
_MOSTLY = 0.5  # The share of a box that must lie in another to be inside it.
_MIN_VELOCITY_GAIN, _GROUP_VELOCITY_GAIN = 0.2, 0.05
_GROWTH_RATE, _SHRINK_RATE = 0.3, 0.05  # A region that shrinks is more often hidden than smaller.
_PIECE_GROWTH = 1.3  # Pieces of one object span at most this many times its size...
_PIECE_COVER = 0.6  # ...and their boxes cover this share of that span.
_SHARING_PATIENCE = 4  # An object can stay in a group this many times longer than out of sight.
_UNPAIRED = 3.5  # The cost of leaving a track without a region.


class Box(NamedTuple):
    """Where a track is in one frame, in pixels from the top left. If `merged`, it shares a region."""

    id: int
    x: int
    y: int
    width: int
    height: int
    merged: bool


@dataclass(eq=False)
class _Track:
    box: np.ndarray
    size: np.ndarray  # Of the whole object, of which `box` may be the part in view.
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    id: int = 0  # Given once the track has lasted.
    sightings: int = 1
    missed: int = 0  # Frames in a row without a region...
    shared: int = 0  # ...and without one of its own.

    def advance(self) -> None:
        self.box = self.box + np.tile(self.velocity, 2)
        self.missed += 1

    def see(self, box: np.ndarray) -> None:
        # An obstacle or a swinging limb moves one edge. Only what both edges agree on is motion.
        near, far = (box - self.box).reshape(2, 2)
        surprise = np.median([near, far, np.zeros(2)], axis=0) / self.missed
        self.velocity += max(1 / self.sightings, _MIN_VELOCITY_GAIN) * surprise
        change = _size(box) - self.size
        self.size = self.size + np.where(change > 0, _GROWTH_RATE, _SHRINK_RATE) * change
        self.box, self.missed, self.shared = box, 0, 0
        self.sightings += 1

    def see_in_group(self, region: np.ndarray) -> None:
        """Carry on, but stay inside the region. Following its edges would make crossing tracks bounce."""
        near, far = (region - self.box).reshape(2, 2)
        shift = np.where(near > far, (near + far) / 2, np.clip(0, near, far))
        self.box = self.box + np.tile(shift, 2)
        self.velocity += _GROUP_VELOCITY_GAIN * shift
        self.missed = 0
        self.shared += 1

    def span(self) -> np.ndarray:
        """The box, widened on both sides by as much of the object as seems hidden."""
        hidden = (self.size - _size(self.box)).clip(0)
        return self.box + np.concatenate([-hidden, hidden])

    def costs(self, regions: np.ndarray) -> np.ndarray:
        distance = np.linalg.norm(_centre(regions) - _centre(self.box), axis=1) / self.size.max()
        misfit = np.abs(np.log(_size(regions) / self.size)).mean(axis=1)
        # A new track has no velocity yet, and a hidden one's position grows less sure.
        reach = 2.5 if self.sightings == 1 else min(1 + 0.05 * self.missed, 2)
        return np.where(distance < reach, distance + misfit / 2 + 0.5 * (self.id == 0), np.inf)


@documented()
class Tracker:
    """Turns a sequence of foreground masks into boxes with stable ids.

    Parameters
    ----------
    min_area : float
        The fewest pixels in a region. By default 0.04% of the frame, and at least 9.
    patience : int
        The frames for which a track that is out of sight keeps its id.
    min_frames : int
        The frames in a row that a region must last before it gets an id and is reported.

    Examples
    --------
    >>> import numpy as np
    >>> from latentia import vision
    >>> tracker, mask = vision.Tracker(), np.pad(np.ones((10, 10)), 20)
    >>> [len(tracker.update(np.roll(mask, step, axis=1))) for step in range(5)]
    [0, 0, 0, 1, 1]
    """

    def __init__(self, min_area: float | None = None, patience: int = 20, min_frames: int = 4) -> None:
        if not (patience >= 0 and min_frames >= 1 and (min_area is None or min_area >= 0)):
            raise InputError("min_area and patience must be at least 0, and min_frames at least 1")
        self.min_area, self.patience, self.min_frames = min_area, patience, min_frames
        self._tracks: list[_Track] = []
        self._n_ids = 0

    def update(self, mask: ArrayLike) -> list[Box]:
        """Take the next frame's mask, and return the tracks in view.

        Parameters
        ----------
        mask : array of shape (height, width)
            Nonzero for foreground.

        Returns
        -------
        list of Box
            In order of `id`. `x` and `y` are the top left corner, and a `merged` box shares its region.

        Examples
        --------
        >>> import numpy as np
        >>> from latentia import vision
        >>> vision.Tracker(min_frames=1).update(np.pad(np.ones((10, 10)), 20))
        [Box(id=1, x=20, y=20, width=10, height=10, merged=False)]
        """
        mask = np.asarray(mask)
        if mask.ndim != 2 or mask.size == 0:
            raise InputError(f"A mask must be (height, width), but its shape is {mask.shape}")
        min_area = max(9, _MIN_AREA_SHARE * mask.size) if self.min_area is None else self.min_area
        for track in self._tracks:
            track.advance()
        regions = self._join_pieces(find_regions(mask, min_area))
        regions = self._pair(self._share(regions))
        frame = np.array([0, 0, *mask.shape[::-1]])
        self._tracks = [track for track in self._tracks if self._lives(track, frame)]
        self._tracks += [_Track(region, _size(region)) for region in regions]
        for track in self._tracks:
            if not track.id and track.sightings >= self.min_frames:
                track.id = self._n_ids = self._n_ids + 1
        return sorted(_report(track, frame) for track in self._tracks if track.id and not track.missed)

    def _established(self) -> list[_Track]:
        """The tracks with an id that were in view in the last frame."""
        return [track for track in self._tracks if track.id and track.missed == 1]

    def _join_pieces(self, regions: np.ndarray) -> np.ndarray:
        """Reunite an object that a pole or its likeness to the background has cut up."""
        tracks = self._established()
        if not tracks:
            return regions
        inside = np.array([_overlap(regions, track.span()) / _area(regions) for track in tracks])
        homes = np.where((inside > _MOSTLY).sum(axis=0) == 1, inside.argmax(axis=0), -1)
        joined = list(regions[homes < 0])
        for index, track in enumerate(tracks):
            if len(pieces := regions[homes == index]):
                whole = _hull(pieces)
                fits = (_size(whole) <= _PIECE_GROWTH * track.size).all()
                joined += (
                    [whole] if fits and _area(pieces).sum() >= _PIECE_COVER * _area(whole) else list(pieces)
                )
        return np.reshape(joined, (-1, 4))

    def _share(self, regions: np.ndarray) -> np.ndarray:
        """Update the tracks that have run together, and return the regions that hold no such group."""
        tracks = self._established()
        if not tracks or not len(regions):
            return regions
        inside = np.array([_overlap(regions, track.box) / _area(track.box) for track in tracks])
        homes = np.where(inside.max(axis=1) > _MOSTLY, inside.argmax(axis=1), -1)
        # When a group parts, each member takes a region, even if both predictions lie in one of them.
        for index in np.setdiff1d(np.arange(len(regions)), homes):
            crowded = [i for i, home in enumerate(homes) if home >= 0 and np.sum(homes == home) > 1]
            costs = {i: tracks[i].costs(regions[[index]])[0] for i in crowded if tracks[i].shared}
            if costs and min(costs.values()) < 1:
                homes[min(costs, key=costs.__getitem__)] = index
        grouped = np.bincount(homes[homes >= 0], minlength=len(regions)) > 1
        for track, home in zip(tracks, homes, strict=True):
            if home >= 0 and grouped[home]:
                track.see_in_group(regions[home])
        return regions[~grouped]

    def _pair(self, regions: np.ndarray) -> np.ndarray:
        """Update the other tracks, and return the regions that none of them takes."""
        tracks = [track for track in self._tracks if track.missed]
        costs = np.reshape([track.costs(regions) for track in tracks], (len(tracks), len(regions)))
        # Leaving a track alone has a price too, so that no good pair is broken to make two poor ones.
        pairs = zip(*linear_sum_assignment(np.minimum(costs, _UNPAIRED)), strict=True)
        taken = {region: tracks[track] for track, region in pairs if costs[track, region] < _UNPAIRED}
        for region, track in taken.items():
            track.see(regions[region])
        return np.delete(regions, list(taken), axis=0)

    def _lives(self, track: _Track, frame: np.ndarray) -> bool:
        if not track.id:
            return not track.missed
        # A track is trusted for no longer than it was seen alone, so stray pieces of an object soon go.
        return bool(
            track.missed <= min(self.patience, 2 * track.sightings)
            and track.shared <= min(_SHARING_PATIENCE * self.patience, 2 * track.sightings)
            and _overlap(track.box, frame) > 0
        )


def _report(track: _Track, frame: np.ndarray) -> Box:
    left, top = np.maximum(np.rint(track.box[:2]), 0).clip(max=frame[2:] - 1).astype(int).tolist()
    right, bottom = np.minimum(np.rint(track.box[2:]), frame[2:]).astype(int).tolist()
    return Box(track.id, left, top, max(right - left, 1), max(bottom - top, 1), merged=track.shared > 0)


def _size(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def _centre(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _area(boxes: np.ndarray) -> np.ndarray:
    return _size(boxes).prod(axis=-1)


def _overlap(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return (np.minimum(boxes[..., 2:], box[2:]) - np.maximum(boxes[..., :2], box[:2])).clip(0).prod(axis=-1)


def _hull(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
