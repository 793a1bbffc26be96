"""Users' arguments in a model file: containers, generators, families and priors, but never code."""

import dataclasses
from collections.abc import Iterable
from os import PathLike, fspath
from typing import Any, TypeVar

import numpy as np

from latentia.core.archive import Document, Entry
from latentia.core.errors import ModelFileError

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}


def stored(cls: Class) -> Class:
    """Let a family of your own into model files, which hold its class's name and its options.

    Parameters
    ----------
    cls : type
        Your family. Its options must be fields of a frozen dataclass. Import it before loading a file
        that uses it.

    Returns
    -------
    type
        The same class.

    Examples
    --------
    >>> import latentia
    >>> @latentia.families.stored
    ... class Visits(latentia.families.Poisson):
    ...     pass
    >>> latentia.Mixture(1, Visits()).fit([[1], [2], [6]]).save("visits.latentia")
    >>> latentia.load("visits.latentia").rates_.round(2).tolist()
    [[3.0]]
    """
    _CLASSES[_name_of(cls)] = cls
    return cls


def learnt(default: object = None) -> Any:
    """A dataclass's field that a fit fills in, as opposed to an option of the user's."""
    return dataclasses.field(default=default, repr=False, metadata={"learnt": True})


def options_of(instance: object) -> dict[str, object]:
    """The arguments that make an instance again."""
    if not dataclasses.is_dataclass(instance):
        return dict(vars(instance))
    return {name: getattr(instance, name) for name in _option_names(dataclasses.fields(instance))}


def stored_name(instance: object) -> str:
    name = _name_of(type(instance))
    if _CLASSES.get(name) is not type(instance):
        raise ModelFileError(
            f"Cannot save a {type(instance).__name__}: a model file holds data and no code. "
            "Mark a class of your own with @latentia.families.stored"
        )
    return name


def stored_class(name: str) -> type:
    if name not in _CLASSES:
        raise ModelFileError(
            f"The model uses the class {name!r}, which is not known here. "
            "If it is your own, import it before loading"
        )
    return _CLASSES[name]


def encoded(value: object) -> Entry:
    match value:
        case np.ndarray() if value.dtype == object:
            return {"objects": encoded(value.tolist())}
        case np.generic() | np.ndarray() if value.dtype.kind in "biufU":
            return value
        case None | bool() | int() | float() | str():
            return value
        case PathLike():
            return fspath(value)
        case list():
            return [encoded(item) for item in value]
        case tuple():
            return {"tuple": encoded(list(value))}
        case set() | frozenset():
            return {"set": encoded(sorted(value, key=str))}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case dict():
            return {"dict": [encoded(list(pair)) for pair in value.items()]}
        case np.random.RandomState():
            return {"random_state": encoded(value.get_state())}
        case np.random.Generator():
            return {"generator": encoded(value.bit_generator.state)}
    name: Document = {"class": stored_name(value)}
    return name | {option: encoded(own) for option, own in options_of(value).items()}


def decoded(entry: Any) -> Any:
    match entry:
        case None | bool() | int() | float() | str() | np.ndarray():
            return entry
        case list():
            return [decoded(item) for item in entry]
        case {"class": str(name)}:
            return _instance(stored_class(name), entry)
        case {"objects": items}:
            return np.array(decoded(items), dtype=object)
        case {"tuple": items}:
            return tuple(decoded(items))
        case {"set": items}:
            return frozenset(decoded(items))
        case {"range": bounds}:
            return range(*bounds)
        case {"dict": pairs}:
            return dict(decoded(pairs))
        case {"random_state": state}:
            random_state = np.random.RandomState()
            random_state.set_state(decoded(state))
            return random_state
        case {"generator": state}:
            return _generator(decoded(state))
    raise ValueError("an entry is of no known kind")


def _instance(cls: type, options: Document) -> object:
    if dataclasses.is_dataclass(cls):
        names = _option_names(dataclasses.fields(cls))
        return cls(**{name: decoded(options[name]) for name in names if name in options})
    if not _name_of(cls).startswith("user."):
        raise ValueError(f"a {cls.__name__} cannot be an argument")
    instance: object = object.__new__(cls)
    vars(instance).update({name: decoded(entry) for name, entry in options.items() if name != "class"})
    return instance


def _option_names(fields: Iterable[dataclasses.Field[object]]) -> list[str]:
    return [field.name for field in fields if field.init and "learnt" not in field.metadata]


def _name_of(cls: type) -> str:
    # A user's class never takes the name of one of ours.
    return cls.__name__ if cls.__module__.startswith("latentia.") else f"user.{cls.__name__}"


def _generator(state: dict[str, Any]) -> np.random.Generator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)
