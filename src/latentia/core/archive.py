"""The container of model files and checkpoints: a zip of one JSON document and `.npy` arrays."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from latentia.core.errors import ModelFileError
from latentia.core.files import FilePath, replacing

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20
_DOCUMENT = "model.json"

#: JSON's values, with arrays and with every float.
Entry: TypeAlias = (
    bool | int | float | str | np.generic | np.ndarray | Sequence["Entry"] | Mapping[str, "Entry"] | None
)
Document: TypeAlias = dict[str, Entry]
Result = TypeVar("Result")


def write_archive(document: Document, path: FilePath) -> None:
    arrays: list[np.ndarray] = []
    header: Document = {"format": "latentia", "version": FORMAT_VERSION}
    text = json.dumps(_as_json(header | document, arrays), allow_nan=False)
    _check_size(path, len(text), sum(array.nbytes for array in arrays))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DOCUMENT, text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: FilePath, interpret: Callable[[Document], Result]) -> Result:
    """Whatever is wrong with the file, or whatever `interpret` refuses in it, is a `ModelFileError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _check_size(path, archive.getinfo(_DOCUMENT).file_size, unpacked)
            document = json.loads(archive.read(_DOCUMENT), object_hook=_Members(archive).resolve)
        if document["version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {document['version']}, and this latentia reads up to "
                f"version {FORMAT_VERSION}: upgrade latentia"
            )
        return interpret(document)
    except (ModelFileError, FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, RuntimeError, TypeError,
            ValueError, ArithmeticError, AttributeError) as error:  # fmt: skip
        raise ModelFileError(f"{path} is damaged, or is not a latentia model file ({error})") from error


def _check_size(path: FilePath, document_bytes: int, total_bytes: int) -> None:
    if document_bytes > MAX_DOCUMENT_BYTES or total_bytes > MAX_UNPACKED_BYTES:
        raise ModelFileError(
            f"{path} is too large: a model file holds at most {MAX_UNPACKED_BYTES >> 30} GiB unpacked, "
            f"{MAX_DOCUMENT_BYTES >> 20} MiB of it JSON"
        )


def _as_json(entry: Entry, arrays: list[np.ndarray]) -> Entry:
    match entry:
        case np.generic():
            return _as_json(entry.item(), arrays)
        case float() if not math.isfinite(entry):
            return {"float": str(entry)}
        case np.ndarray():
            arrays.append(entry)
            return {"array": len(arrays) - 1}
        case list() | tuple():
            return [_as_json(item, arrays) for item in entry]
        case Mapping():
            return {key: _as_json(item, arrays) for key, item in entry.items()}
    return entry


class _Members:
    """Reads each array once, so that a small file cannot ask for much memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.taken: set[int] = set()

    def resolve(self, node: Document) -> Entry:
        match node:
            case {"float": str(text)} if len(node) == 1:
                return float(text)
            case {"array": int(index)} if len(node) == 1:
                return self._array(index)
        return node

    def _array(self, index: int) -> np.ndarray:
        if index in self.taken:
            raise ValueError("an array is listed twice")
        self.taken.add(index)
        with self.archive.open(f"{index}.npy") as member:
            try:
                return np.lib.format.read_array(member, allow_pickle=False)
            except MemoryError as error:
                raise ValueError("an array claims more room than there is") from error
