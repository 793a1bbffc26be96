"""Sequences as people hold them, stacked into rows with lengths."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np

from latentia.core.errors import InputError
from latentia.core.types import OwnRows, Rows

if TYPE_CHECKING:
    from latentia.inputs.schema import Schema

_FILE_SUFFIXES = (".parquet", ".pq", ".npy", ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".fasta", ".json")
_LONGEST_WORD = 20
_LONGEST_ROW = 20  # Among arrays of one length, longer ones are sequences and not rows.


def stacked(X: Rows, fitted: "Schema | None", has_lengths: bool) -> tuple[Rows, np.ndarray | None]:
    """The rows, and the sequences' lengths if the form of `X` gives them. A `fitted` model settles doubts."""
    if isinstance(X, Iterator):
        return stacked(list(X), fitted, has_lengths)
    if isinstance(X, bytes):
        return _column(list(X.strip().decode("latin-1"))), None
    if isinstance(X, str):
        return (X, None) if _is_file(X) else (_column(list(X.strip())), None)
    # scikit-learn refuses flat numbers.
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "OU":
        return stacked(X.tolist(), fitted, has_lengths)
    if type(X).__module__.startswith(("numpy", "torch")) and len(shape := np.shape(X)) == 3:  # type: ignore[arg-type]
        return X.reshape(-1, shape[2]), np.full(shape[0], shape[1])  # type: ignore[union-attr]
    if not isinstance(X, list | tuple) or not X or isinstance(X[0], os.PathLike):
        return X, None

    if all(isinstance(item, str) for item in X):
        if _is_file(X[0]):
            return X, None
        return (
            (_column(X), None)
            if has_lengths or _are_symbols(X, fitted)
            else _joined([list(own) for own in X])
        )
    if not hasattr(X[0], "__len__") or isinstance(X[0], str):
        return _column(X), None
    return (X, None) if has_lengths or _are_rows(X, fitted) else _joined(X)


def _is_file(text: str) -> bool:
    return text.lower().endswith(_FILE_SUFFIXES) or os.sep in text[:1] or os.path.exists(text)


def _are_symbols(texts: Sequence[str], fitted: "Schema | None") -> bool:
    """Words that recur are the steps of one sequence. Other texts are sequences of letters."""
    if max(map(len, texts)) <= 1:
        return True
    if fitted:
        return any(len(str(level)) > 1 for own in fitted.fields for level in own.levels or ())
    return len(set(texts)) <= len(texts) / 2 and sum(map(len, texts)) <= _LONGEST_WORD * len(texts)


def _are_rows(items: Sequence[OwnRows], fitted: "Schema | None") -> bool:
    """Flat lists of one length are a table, as everywhere."""
    first = items[0]
    if len(getattr(first, "shape", None) or np.shape(first)) > 1 or len(set(map(len, items))) > 1:
        return False
    if fitted:
        return len(first) == len(fitted.names) or len(fitted.names) > 1
    return isinstance(first, list | tuple) or len(first) <= min(_LONGEST_ROW, len(items))


def _joined(sequences: Sequence[OwnRows]) -> tuple[Rows, np.ndarray]:
    lengths = np.array([len(own) for own in sequences])
    if not lengths.all():
        raise InputError(f"Sequence {lengths.argmin()} is empty")
    if all(map(nw.dependencies.is_into_dataframe, sequences)):
        frames = [nw.from_native(own, eager_only=True) for own in sequences]
        if odd := [place for place, own in enumerate(frames) if set(own.columns) != set(frames[0].columns)]:
            raise InputError(f"Sequence {odd[0]} has other columns than the first")
        return nw.concat([own.select(frames[0].columns) for own in frames]).to_native(), lengths
    arrays = [np.asarray(own).reshape(length, -1) for own, length in zip(sequences, lengths, strict=True)]
    if odd := [place for place, own in enumerate(arrays) if own.shape[1] != arrays[0].shape[1]]:
        raise InputError(f"Sequence {odd[0]} has another number of columns than the first")
    return np.concatenate(arrays), lengths


def _column(cells: Sequence[object]) -> np.ndarray:
    """Words stay objects, so that None stays a blank."""
    return np.array(cells, object if any(isinstance(cell, str) for cell in cells) else None)[:, None]
