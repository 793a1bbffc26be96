"""The errors and warnings that users see."""

from collections.abc import Callable, Collection
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import TypeVar

Item = TypeVar("Item")


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause.

    Examples
    --------
    >>> import latentia
    >>> try:
    ...     latentia.Mixture(2, max_iter=-1).fit([[0.5], [1.5], [4.0]])
    ... except latentia.InputError as error:
    ...     print(error)
    max_iter must be a whole number from 0, not -1
    """


class ModelFileError(ValueError):
    """A model cannot be written to, or read from, a model file.

    Examples
    --------
    >>> import pathlib
    >>> import latentia
    >>> _ = pathlib.Path("notes.txt").write_text("Not a model")
    >>> try:
    ...     latentia.load("notes.txt")
    ... except latentia.ModelFileError as error:
    ...     print(str(error).partition(" (")[0])
    notes.txt is damaged, or is not a latentia model file
    """


class FitWarning(UserWarning):
    """The result is usable, but something was changed, left out or not reached.

    A mixture, an HMM or a topic model also keeps its fit's warnings in `notes_`.

    Examples
    --------
    >>> import warnings
    >>> import latentia
    >>> topics = latentia.LDA(1).fit(["goal team", "team match"])
    >>> with warnings.catch_warnings(record=True, action="always", category=latentia.FitWarning) as caught:
    ...     mixes = topics.transform(["zebra"])
    >>> print(caught[0].message)
    The prior's mix goes to 1 document without a known word: row 0.
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which comes with latentia's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of latentia'
        ) from error


def listing(items: Collection[Item], most: int, spell: Callable[[Item], str] = repr) -> str:
    """The first few items, for a message."""
    shown = ", ".join(map(spell, islice(items, most)))
    return f"{shown}, ..." if len(items) > most else shown


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" if count == 1 else f"{count:,.0f} {noun}s"
