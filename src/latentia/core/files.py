"""Files that appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from latentia.core.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft path with the same suffix. It takes the place of `path` only on success."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file")
    draft = _draft_beside(target, Path(path).suffix)
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and os.fspath(error.filename or draft) == os.fspath(draft):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        raise
    finally:
        if os.path.exists(draft):
            draft.unlink()


def check_outputs(outputs: Iterable[FilePath], inputs: Iterable[FilePath]) -> None:
    """Refuse, before any work is done, outputs that would destroy something or cannot be made."""
    inputs = list(inputs)
    taken = {_identity("/dev/stdin" if path == "-" else path): f"the input {path}" for path in inputs}
    folders = [Path(path).resolve() for path in inputs if os.path.isdir(path)]
    for path in (path for path in outputs if path != "-"):
        identity, place = _identity(path), Path(os.path.realpath(path))
        if identity in taken:
            raise InputError(f"Cannot write {path}: it is also {taken[identity]}. Choose another name")
        if any(place.is_relative_to(folder) for folder in folders):
            raise InputError(
                f"Cannot write {path} inside the input folder: the next run would read it as data"
            )
        if reason := _why_unwritable(place):
            raise InputError(f"Cannot write {path}: {reason}")
        taken[identity] = "another output"


def _why_unwritable(target: Path) -> str | None:
    if not os.path.isdir(target.parent):
        return "its folder does not exist"
    if os.path.exists(target) and not os.path.isfile(target):
        return "it is a folder" if os.path.isdir(target) else "it is not an ordinary file"
    if os.path.exists(target) and not os.access(target, os.W_OK):
        return "it is read-only"
    # Permissions alone do not tell of a read-only or full disk, or of a name that is too long.
    draft = _draft_beside(target, "")
    try:
        with suppress(FileNotFoundError):
            target.stat()
        draft.write_bytes(b"\n")
    except OSError as error:
        return str(error.strerror).lower()
    finally:
        if os.path.exists(draft):
            draft.unlink()
    return None


def _draft_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".latentia-{secrets.token_hex(4)}{suffix[:16]}")


def _identity(path: FilePath) -> tuple[int, int] | str:
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
