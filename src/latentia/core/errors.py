"""The errors and warnings that users see."""

from collections.abc import Callable, Collection
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause."""


class ModelFileError(ValueError):
    """A model cannot be written to, or read from, a model file."""


class FitWarning(UserWarning):
    """The result is usable, but something was changed, left out or not reached."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which comes with latentia's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of latentia'
        ) from error


def listing(items: Collection[Any], most: int, spell: Callable[[Any], str] = repr) -> str:
    """The first few items, for a message."""
    return ", ".join(map(spell, islice(items, most))) + ", ..." * (len(items) > most)
