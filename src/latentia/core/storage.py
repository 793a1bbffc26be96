"""The model file: a zip of one JSON document and `.npy` arrays, without pickle."""

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike, fspath
from typing import Any, TypeAlias, TypeVar

import numpy as np

from latentia.core.errors import ModelFileError
from latentia.core.files import FilePath, replacing

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20
_DOCUMENT = "model.json"

_CLASSES: dict[str, type] = {}
Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
Class = TypeVar("Class", bound=type)


def stored(cls: Class) -> Class:
    """Let a class's instances into model files. Its name and attributes become part of the format.

    Its `_check_state` method, if it has one, runs before an instance is written and after it is read.
    Attributes named in its `_unsaved` are left out.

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


class Saveable:
    """Gives a `stored` class its `save` method."""

    def save(self, path: FilePath) -> None:
        """Write the model to one file, which `latentia.load` reads. A failed save changes nothing.

        Parameters
        ----------
        path : path
            The file to write.

        Examples
        --------
        >>> import latentia
        >>> latentia.vision.BackgroundModel(history=200).save("model.latentia")
        >>> latentia.load("model.latentia").history
        200
        """
        write_model(self, path)


def write_model(model: object, path: FilePath) -> None:
    arrays: list[np.ndarray] = []
    document = {"format": "latentia", "version": FORMAT_VERSION, "model": _encode(model, arrays)}
    text = json.dumps(document, allow_nan=False)
    _check_size(path, len(text), sum(array.nbytes for array in arrays))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DOCUMENT, text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(path: FilePath, homes: Mapping[str, str]) -> Any:
    """Read a model file. `homes` names the latentia module of each class that is imported on demand."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _check_size(path, archive.getinfo(_DOCUMENT).file_size, unpacked)
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {document['version']}, and this latentia reads up to "
                    f"version {FORMAT_VERSION}: upgrade latentia"
                )
            return _Decoder(archive, homes).decode(document["model"])
    except (ModelFileError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, RuntimeError, TypeError,
            ValueError, AttributeError) as error:  # fmt: skip
        raise ModelFileError(f"{path} is damaged, or is not a latentia model file ({error})") from error


def _check_size(path: FilePath, document_bytes: int, total_bytes: int) -> None:
    if document_bytes > MAX_DOCUMENT_BYTES or total_bytes > MAX_UNPACKED_BYTES:
        raise ModelFileError(
            f"{path} is too large: a model file holds at most {MAX_UNPACKED_BYTES >> 30} GiB unpacked, "
            f"{MAX_DOCUMENT_BYTES >> 20} MiB of it JSON"
        )


def _name_of(cls: type) -> str:
    # A user's class never takes the name of one of ours.
    return cls.__name__ if cls.__module__.startswith("latentia.") else f"user.{cls.__name__}"


def _encode(value: object, arrays: list[np.ndarray]) -> Json:
    match value:
        case np.generic():
            return _encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case set() | frozenset():
            return {"set": _encode(sorted(value, key=str), arrays)}
        case PathLike():
            return fspath(value)
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case dict():
            return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
        case np.random.RandomState():
            return {"random_state": _encode(value.get_state(), arrays)}
        case np.random.Generator():
            return {"generator": _encode(value.bit_generator.state, arrays)}
    name = _name_of(type(value))
    if _CLASSES.get(name) is not type(value):
        raise ModelFileError(
            f"Cannot save a {type(value).__name__}: a model file holds data and no code. "
            "Mark a class of your own with @latentia.families.stored"
        )
    _check_state(value)
    if dataclasses.is_dataclass(value):
        state: Any = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        state = value.__getstate__() or {}
    saved = {key: item for key, item in state.items() if key not in getattr(value, "_unsaved", ())}
    return {"class": name, "state": {key: _encode(item, arrays) for key, item in saved.items()}}


def _check_state(instance: object) -> None:
    if hasattr(instance, "_check_state"):
        instance._check_state()


@dataclasses.dataclass
class _Decoder:
    archive: zipfile.ZipFile
    homes: Mapping[str, str]
    arrays_read: set[int] = dataclasses.field(default_factory=set)

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"array": int(index)}:
                return self._array(index)
            case {"objects": items}:
                return np.array(self.decode(items), dtype=object)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"set": items}:
                return frozenset(self.decode(items))
            case {"range": bounds}:
                return range(*bounds)
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"random_state": state}:
                random_state = np.random.RandomState()
                random_state.set_state(self.decode(state))
                return random_state
            case {"generator": state}:
                return _generator(self.decode(state))
            case {"class": name, "state": state}:
                instance: object = object.__new__(self._class(name))
                vars(instance).update({key: self.decode(item) for key, item in state.items()})
                _check_state(instance)
                return instance
        raise ValueError("an entry is of no known kind")

    def _array(self, index: int) -> np.ndarray:
        if index in self.arrays_read:
            raise ValueError("an array is listed twice")
        self.arrays_read.add(index)
        with self.archive.open(f"{index}.npy") as member:
            try:
                return np.lib.format.read_array(member, allow_pickle=False)
            except MemoryError as error:
                raise ValueError("an array claims more room than there is") from error

    def _class(self, name: str) -> type:
        if name in self.homes:
            import_module(f"latentia.{self.homes[name]}")
        if name not in _CLASSES:
            raise ModelFileError(
                f"The model uses the class {name!r}, which is not known here. "
                "If it is your own, import it before loading"
            )
        return _CLASSES[name]


def _generator(state: dict[str, Any]) -> np.random.Generator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)
