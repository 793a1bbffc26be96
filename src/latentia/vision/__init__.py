"""Images and video."""

from importlib import import_module
from typing import Any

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


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"latentia.vision.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'latentia.vision' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
