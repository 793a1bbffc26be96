"""Images and video."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentia.vision.background import BackgroundModel
    from latentia.vision.images import overlay, read_image, write_labels, write_mask, write_overlay
    from latentia.vision.motion import draw_boxes, track_video
    from latentia.vision.segmentation import Segmentation, segment, segmentation_of
    from latentia.vision.tracking import Tracker

__all__ = [
    "BackgroundModel",
    "Segmentation",
    "Tracker",
    "draw_boxes",
    "overlay",
    "read_image",
    "segment",
    "segmentation_of",
    "track_video",
    "write_labels",
    "write_mask",
    "write_overlay",
]

# Names resolve on first use, so that each tool imports only what it needs.
_HOMES = {
    "BackgroundModel": "background",
    "Segmentation": "segmentation",
    "Tracker": "tracking",
    "draw_boxes": "motion",
    "overlay": "images",
    "read_image": "images",
    "segment": "segmentation",
    "segmentation_of": "segmentation",
    "track_video": "motion",
    "write_labels": "images",
    "write_mask": "images",
    "write_overlay": "images",
}


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"latentia.vision.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'latentia.vision' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
