"""Rows as the user gave them: an array, a sparse matrix or a frame, behind one face."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from latentia.core.errors import InputError, listing
from latentia.core.types import Rows
from latentia.inputs.cells import Cells, Series, UnclearDates, Words

MAX_COLUMNS = 20_000


@dataclass(frozen=True, eq=False)
class Chunk:
    data: Any  # A 2-D numeric array, a CSR array or a narwhals frame.
    first_row: int = 0
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None
    bounds: np.ndarray | None = None  # Of sequences, among the rows taken in `order`.
    order: np.ndarray | None = None
    _cells: dict[int, Cells] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, X: Rows, first_row: int = 0) -> "Chunk":
        data: Any = X if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" else _tabular(X)
        if not data.shape[1]:
            raise InputError(
                f"The table has no columns: 0 feature(s) (shape={data.shape}) while a minimum of 1 is "
                "required."
            )
        if data.shape[1] > MAX_COLUMNS and not sparse.issparse(data):
            raise InputError(f"The table has {data.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
        if _is_small_float_frame(data):  # Taking its columns one by one would cost more than the prediction.
            return cls(data, first_row, _cells=dict(enumerate(data.to_native().to_numpy().T)))
        return cls(data, first_row)

    @property
    def n_rows(self) -> int:
        return int(self.data.shape[0])

    @property
    def n_taken(self) -> int:
        """Of the rows. `order` may leave some out."""
        return self.n_rows if self.order is None else len(self.order)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.data, nw.DataFrame)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.data)

    @cached_property
    def names(self) -> list[Hashable]:
        """A frame's column names, or an array's column numbers."""
        return list(self.data.columns) if self.is_frame else list(range(self.data.shape[1]))

    @cached_property
    def index(self) -> set[str]:
        """The columns of an Arrow table that only name its rows, as a pandas index did."""
        if not self.is_frame or not self.data.implementation.is_pyarrow():
            return set()
        from latentia.tables.index import index_names

        return index_names(self.data.to_native().schema)

    def place(self, name: Hashable, purpose: str) -> int:
        """A column by its name. In an array that is its number, or x and its number."""
        if name in self._places:
            return self._places[name]
        known = listing(self.names, 20)
        raise InputError(f"There is no column {name!r} {purpose}. The columns are {known}")

    def cells(self, place: int) -> Cells:
        """Numbers with NaN for blanks, dates, or words, in the input's own order."""
        if place not in self._cells:
            if self.is_frame:
                self._cells[place] = _cells_of(self.data.get_column(self.names[place]))
            else:
                column = self.data[:, [place]].toarray()[:, 0] if self.is_sparse else self.data[:, place]
                self._cells[place] = column
        return self._cells[place]

    def numbers(self, place: int) -> np.ndarray:
        cells = self.cells(place)
        if isinstance(cells, Words) and all(isinstance(level, bool) for level in cells.levels):
            return np.array([*cells.levels, np.nan])[cells.codes]
        if isinstance(cells, Words):
            cells = self.parsed(place)
            if isinstance(cells, Words):
                row = int((cells.codes >= 0).argmax())
                raise InputError(
                    f"{self.at(place, row)}: {cells.levels[cells.codes[row]]!r} is not a number. "
                    "Correct it, or leave the column out"
                )
        if cells.dtype.kind == "M":
            raise InputError(
                f"Column {self.title(place)!r} holds dates. Leave it out, or turn it into numbers"
            )
        return cells

    def parsed(self, place: int) -> Cells:
        """A column of words, as the numbers or dates that they spell if they mostly do."""
        import pyarrow as pa

        from latentia.tables.columns import read_text

        words = self.cells(place)
        assert isinstance(words, Words)
        if not words.is_text:
            return words
        spellings = pa.array([str(level) for level in words.levels], pa.string())
        column = read_text(
            spellings.take(pa.array(words.codes, mask=words.codes < 0)), None, None, plain=True
        )
        if column.problem:
            row, reason = column.problem
            error = UnclearDates if column.holds_dates else InputError
            raise error(f"{self.at(place, row)}: {words.levels[words.codes[row]]!r} {reason}")
        return (
            words if pa.types.is_string(column.values.type) else column.values.to_numpy(zero_copy_only=False)
        )

    def title(self, place: int) -> str:
        return str(self.names[place]) if self.is_frame else f"x{place}"

    def at(self, place: int, row: int) -> str:
        return f"Column {self.title(place)!r}, row {self.first_row + row}"

    def with_rows(self, weights: np.ndarray | str | None, labels: np.ndarray | str | None) -> "Chunk":
        """Attach weights and labels: each an array for the whole input, or a column's name."""
        if weights is not None:
            weights = np.ascontiguousarray(self._per_row(weights, "for sample_weight"), dtype=float)
            bad = ~((weights >= 0) & (weights < np.inf))
            if bad.any():
                raise InputError(
                    f"The weight of row {self.first_row + bad.argmax()} is {weights[bad.argmax()]}. "
                    "Weights must be finite and not negative"
                )
        if labels is not None:
            labels = self._per_row(labels, "for labels")
            known = np.nan_to_num(labels, nan=-1) if labels.dtype.kind in "fiub" else np.array([0.5])
            if (known != np.rint(known)).any() or (known < -1).any():
                raise InputError("labels must be component numbers from 0, and -1 where unknown")
            labels = known.astype(np.int64)
        return self if weights is None and labels is None else replace(self, weights=weights, labels=labels)

    def _per_row(self, given: np.ndarray | str, purpose: str) -> np.ndarray:
        if isinstance(given, str):
            return self.numbers(self.place(given, purpose))
        return np.array(given[self.first_row : self.first_row + self.n_rows])

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        places = range(len(self.names))
        return {
            **{self.title(place): place for place in places},
            **dict(zip(self.names, places, strict=True)),
        }


def _is_small_float_frame(data: Any) -> bool:
    is_pandas = isinstance(data, nw.DataFrame) and data.implementation.is_pandas()
    return is_pandas and len(data) < 10_000 and set(data.to_native().dtypes.to_numpy()) == {np.dtype(float)}


def _tabular(X: Any) -> Any:
    if sparse.issparse(X):
        if X.ndim != 2:
            raise InputError("Expected a 2-D sparse matrix. Reshape your data")
        if X.dtype.kind == "c":
            raise InputError("Complex data not supported")
        return sparse.csr_array(X)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "fiub":
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), object)  # With None where masked.
    try:
        frame = nw.from_native(X, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Two columns have the same name. {error}") from error
    if isinstance(frame, nw.Series):
        return (frame if frame.name is not None else frame.alias("x0")).to_frame()
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if isinstance(X, list | tuple) and len(X) < 10_000 and len({np.shape(item)[:1] for item in X}) > 1:
        raise InputError(
            "The rows differ in length. For several sequences, stack them and give their lengths"
        )
    array = np.asarray(X)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported")
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2-D table, got a {array.ndim}-D array. Reshape your data: use reshape(-1, "
            "1) for one column, "
            "or reshape(1, -1) for one row"
        )
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind == "M":
        raise InputError("The array holds dates. Turn them into numbers")
    return array if array.dtype.kind in "fiub" else _frame_of_objects(np.asarray(X, dtype=object))


def _frame_of_objects(array: np.ndarray) -> Any:
    try:
        return array.astype(float)
    except (ValueError, OverflowError):
        pass
    except TypeError:
        # Dates, durations and pandas' NA have a meaning. A record is refused as by scikit-learn.
        if any(isinstance(cell, dict) for cell in array.flat):
            raise
    import pyarrow as pa

    from latentia.inputs.arrow import from_objects

    columns = {f"x{place}": from_objects(column, f"x{place}") for place, column in enumerate(array.T)}
    return nw.from_native(pa.table(columns))


def _cells_of(series: Series) -> Cells:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype) and native.dtype.kind in "fiub":
        return np.asarray(native.to_numpy())
    from latentia.inputs.columns import read_column  # Plain numbers need no Arrow.

    return read_column(series)
