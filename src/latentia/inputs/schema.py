"""The schema: how an input's columns become a block's, and back. It is saved with the model."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from latentia.backends.numba.linear import dense
from latentia.core.archive import Document
from latentia.core.block import Block, Values, bounds_between, cut_points
from latentia.core.errors import FitWarning, InputError, listing
from latentia.core.levels import Level, folded
from latentia.core.section import Section
from latentia.core.types import OwnRows
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Bounded
from latentia.families.columns import Columns, InputColumn, Role, Scale
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.inference import plain

LARGEST_VALUE = 1e140  # Squares must stay finite.
_COMPACT_CELLS = 2**18  # Smaller tables are always held as float64, which needs no other compiled kernel.


@dataclass(frozen=True)
class Field:
    name: str
    place: int  # Among the input's columns.
    role: Role
    family: str | None = None  # Of a modelled column.
    reason: str = ""  # For that family.
    levels: tuple[Level, ...] | None = None
    scale: Scale | None = None  # On which a block holds it.
    point: float | None = None  # Which a column of that role marks.

    def saved(self) -> Document:
        return {
            "name": self.name,
            "position": self.place,
            "role": self.role.value,
            "family": self.family,
            "reason": self.reason,
            "levels": self.levels,
            "scale": None if self.scale is None else self.scale._asdict(),
            "point": self.point,
        }

    @classmethod
    def restored(cls, saved: Section, n_columns: int) -> "Field":
        levels = saved.optional("levels", list)
        if levels is not None and not (levels and all(isinstance(level, Level) for level in levels)):
            raise saved.refusal("levels", "be strings or numbers")
        role = Role(saved.choice("role", list(Role)))
        return cls(
            saved.get("name", str),
            saved.whole("position", below=n_columns),
            role,
            saved.optional("family", str),
            saved.get("reason", str),
            None if levels is None else tuple(levels),
            Scale.restored(saved.section("scale")) if saved.has("scale") else None,
            saved.number("point") if role == Role.POINT else None,
        )


@dataclass(frozen=True, eq=False)
class Schema:
    names: tuple[str, ...]  # Of all the input's columns.
    library: str | None  # That of a frame, or None for an array.
    fields: tuple[Field, ...]  # One for each of a block's columns.
    left_out: dict[str, str]  # Why, by column.
    constants: dict[str, Level]  # The one value of those left out for being constant.

    def saved(self) -> Document:
        return {
            "names": self.names,
            "library": self.library,
            "used": [field.saved() for field in self.fields],
            "left_out": [
                {"name": name, "reason": reason, "constant": self.constants.get(name)}
                for name, reason in self.left_out.items()
            ],
        }

    @classmethod
    def restored(cls, saved: Section) -> "Schema":
        names, left_out, constants = saved.texts("names"), {}, {}
        for column in saved.sections("left_out"):
            left_out[name := column.get("name", str)] = column.get("reason", str)
            if isinstance(constant := column["constant"], Level):
                constants[name] = constant
        fields = tuple(Field.restored(field, len(names)) for field in saved.sections("used"))
        if len({(field.place, field.role, field.point) for field in fields}) < len(fields):
            raise saved.refusal("used", "not list a column twice")
        return cls(tuple(names), saved.optional("library", str), fields, left_out, constants)

    def notes(self) -> list[str]:
        """On the columns that are left out."""
        notes = [f"Column {name!r} is left out: {reason}." for name, reason in self.left_out.items()]
        if len(notes) > 8:
            notes[5:] = [f"{len(notes) - 5} more columns are left out. `left_out_` names them."]
        return notes

    def columns(self, slots: Sequence[int] | np.ndarray, inputs: Iterable[InputColumn] = ()) -> Columns:
        """For a family that models these of a block's columns."""
        fields = [self.fields[slot] for slot in slots]
        levels = tuple(own.levels if own.point is None else ("other", plain(own.point)) for own in fields)
        scales = {slot: own.scale for slot, own in zip(slots, fields, strict=True) if own.scale}
        return Columns(np.array(slots), tuple(own.name for own in fields), levels, tuple(inputs), scales)

    def cut(
        self, chunk: Chunk, groups: Sequence[tuple[AnyFamily, Columns]], n_components: int
    ) -> list[Callable[[], Block]]:
        """A maker for each block of a chunk, so that threads share the copying and none need be kept."""
        places = self.places_in(chunk)
        read = self._reader(chunk, places)
        narrowing = len(places) > 32 and chunk.n_rows * len(places) > _COMPACT_CELLS and self._is_whole

        def make(start: int, stop: int) -> Block:
            rows = slice(start, stop) if chunk.order is None else chunk.order[start:stop]
            block = Block(
                self.encoded(read(rows)),
                None if chunk.weights is None else chunk.weights[rows],
                None if chunk.labels is None else chunk.labels[rows],
                bounds_between(chunk.bounds, start, stop),
                range(chunk.first_row + start, chunk.first_row + stop)
                if chunk.order is None
                else chunk.first_row + chunk.order[start:stop],
            )
            self._validate(block, groups)
            return _narrowed(block) if narrowing else block

        width = max(1 if chunk.is_sparse else len(places), n_components)
        return [partial(make, *span) for span in pairwise(cut_points(chunk.n_rows, width, chunk.bounds))]

    def places_in(self, chunk: Chunk, estimator: str = "the model") -> list[int]:
        """Frames are matched by name, arrays by position."""
        if chunk.is_frame and self.library:
            return [chunk.place(field.name, "which the model was fitted on") for field in self.fields]
        if chunk.data.shape[1] != len(self.names):
            raise InputError(
                f"X has {chunk.data.shape[1]} features, "
                f"but {estimator} is expecting {len(self.names)} features as input"
            )
        return self._places

    def encoded(self, values: Values) -> Values:
        """A block's values from its cells. One at a point is marked and blank, and the rest are scaled."""
        if not self._recoded:
            return values
        values = np.asarray(dense(values), float)
        for slot, scale, points in self._recoded:
            for marker, point in points:
                # A table of float32 holds the nearest that it can.
                is_at = (values[slot] == point) | (values[slot] == np.float32(point))
                values[marker] = np.where(np.isnan(values[slot]), np.nan, is_at)
                values[slot, is_at] = np.nan
            if scale:
                values[slot] = scale.onto(values[slot])
        return values

    def decoded(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `encoded`."""
        values = values.copy() if self._recoded else values
        for slot, scale, points in self._recoded:
            if scale:
                values[slot] = scale.back(values[slot])
            for marker, point in points[::-1]:
                values[slot, values[marker] == 1] = point
                values[marker] = 0
        return values

    def decode(self, values: np.ndarray) -> OwnRows:
        """A table like the fitted one, from `decoded` values (columns, rows)."""
        pairs = [pair for pair in zip(self.fields, values, strict=True) if pair[0].role != Role.POINT]
        by_place = sorted(pairs, key=lambda pair: pair[0].place)
        columns = {field.name: in_users_terms(field, column) for field, column in by_place}
        if self.library:
            plain_columns = {
                name: column.tolist() if column.dtype == object else column
                for name, column in columns.items()
            }
            return nw.from_dict(plain_columns, backend=self.library).to_native()  # type: ignore[arg-type]
        table = np.full((values.shape[1], len(self.names)), np.nan)
        table[:, [field.place for field, _ in by_place]] = np.array(list(columns.values()), dtype=float).T
        return table

    def _reader(self, chunk: Chunk, places: list[int]) -> Callable[[Any], Any]:
        """A function from rows to their values (columns, rows)."""
        data, compact = chunk.data, chunk.n_rows * len(places) > _COMPACT_CELLS
        if chunk.is_frame or self._is_coded:
            columns = [
                self._column(chunk, place, field) for place, field in zip(places, self.fields, strict=True)
            ]
            dtype = _working_type(np.result_type(*{column.dtype for column in columns}), compact)
            return lambda rows: np.array([column[rows] for column in columns], dtype=dtype)
        chosen = slice(None) if places == list(range(data.shape[1])) else places
        if sparse.issparse(data):
            return lambda rows: _summed(data[rows][:, chosen].T.astype(float))
        return lambda rows: np.array(
            data[rows][:, chosen].T, dtype=_working_type(data.dtype, compact), order="C"
        )

    def _column(self, chunk: Chunk, place: int, field: Field) -> np.ndarray:
        if field.levels is None:
            return chunk.numbers(place)
        cells = chunk.cells(place)
        if isinstance(cells, Words):
            found, codes = cells.levels, cells.codes
        elif cells.dtype == bool and field.levels == (False, True):
            return cells
        else:
            distinct, codes = np.unique(cells, return_inverse=True)
            found = distinct.tolist()
        known = {spelling(level): code for code, level in enumerate(field.levels)} | {
            level: code for code, level in enumerate(field.levels)
        }
        table = np.array(
            [*(known.get(level, known.get(spelling(level), np.nan)) for level in found), np.nan], float
        )
        if unseen := [
            plain(level)
            for level, code in zip(found, table, strict=False)
            if np.isnan(code) and level == level and spelling(level)
        ]:
            shown = listing(unseen, 5)
            warnings.warn(
                f"Column {field.name!r} has values not seen in training, taken as missing: {shown}",
                FitWarning,
                stacklevel=2,
            )
        return table[codes]

    def _validate(self, block: Block, groups: Sequence[tuple[AnyFamily, Columns]]) -> None:
        every = np.arange(len(self.fields))
        if not (block.squares() < np.float64(LARGEST_VALUE) ** 2).all():
            self._refuse(
                block,
                every,
                lambda values: np.abs(values) > np.float64(LARGEST_VALUE),
                f"is infinite or beyond {LARGEST_VALUE:g}. Correct it, or leave the cell blank",
            )
        for family, columns in groups:
            inputs = {column.role: block.columns([column.slot])[0] for column in columns.inputs}
            if columns.exposure:
                complaint = (
                    "cannot be an exposure or a number of trials, which must be given and not negative"
                )
                self._refuse(
                    block, np.array([columns.exposure.slot]), lambda values: ~(values >= 0), complaint
                )
            if flags := [own.slot for own in columns.inputs if own.role != Role.EXPOSURE]:
                complaint = "cannot say whether a row is censored, which takes true or false, or 1 or 0"
                self._refuse(block, np.array(flags), lambda values: (values != 0) & (values != 1), complaint)
            if isinstance(family, Bounded):
                complaint = f"is outside the {family.title} family, which takes {family.support}"
                self._refuse(block, columns.index, partial(family.outside_support, inputs=inputs), complaint)

    def _refuse(
        self,
        block: Block,
        index: np.ndarray,
        is_wrong: Callable[[np.ndarray], np.ndarray | None],
        complaint: str,
    ) -> None:
        values = block.values if len(index) == len(self.fields) else block.values[index]
        if block.is_sparse and len(index) == len(self.fields):
            # The stored cells and one zero are all the values that there are.
            wrong = is_wrong(np.append(values.data, [0.0] * int(values.nnz < np.prod(values.shape))))
            if wrong is None or not wrong.any():
                return
        values = values.toarray() if block.is_sparse else values
        wrong = is_wrong(values)
        if wrong is not None and wrong.any():
            row, column = np.argwhere(wrong.T)[0]
            where = f"Column {self.fields[index[column]].name!r}, row {block.row_numbers[row]}"
            raise InputError(f"{where}: {values[column, row]:g} {complaint}")

    @cached_property
    def _places(self) -> list[int]:
        return [field.place for field in self.fields]

    @cached_property
    def _is_whole(self) -> bool:
        return all(field.levels or field.family in _WHOLE_FAMILIES for field in self.fields)

    @cached_property
    def _recoded(self) -> list[tuple[int, Scale | None, list[tuple[int, float]]]]:
        """Each such column's slot and scale, and the slots that mark its points."""
        points: dict[int, list[tuple[int, float]]] = {}
        for slot, field in enumerate(self.fields):
            if field.point is not None:
                points.setdefault(field.place, []).append((slot, field.point))
        return [
            (slot, field.scale, points.get(field.place, []))
            for slot, field in enumerate(self.fields)
            if field.role == Role.MODELLED and (field.scale or field.place in points)
        ]

    @cached_property
    def _is_coded(self) -> bool:
        return any(field.levels for field in self.fields)


_WHOLE_FAMILIES = ("bernoulli", "binomial", "multinomial", "poisson", "negative_binomial")


def in_users_terms(field: Field, values: np.ndarray) -> np.ndarray:
    """One column's values in the user's terms."""
    if field.levels is not None:
        return np.array(field.levels, dtype=object)[np.rint(values).astype(int)]
    is_whole = (field.family or "").rpartition(" ")[2] in _WHOLE_FAMILIES
    return np.rint(values).astype(np.int64) if is_whole else values


def _working_type(dtype: np.dtype, compact: bool) -> type:
    if compact and dtype in (np.uint8, np.bool_):
        return np.uint8
    return np.float32 if compact and np.can_cast(dtype, np.float32) else np.float64


def _narrowed(block: Block) -> Block:
    """Wide tables of small whole numbers are read faster as bytes."""
    if block.is_sparse or block.values.dtype == np.uint8 or not block.values.max() < 256:
        return block
    return replace(block, values=block.values.astype(np.uint8))


def _summed(values: sparse.sparray) -> sparse.sparray:
    values.sum_duplicates()
    return values


def spelling(level: Level) -> str:
    return folded(str(plain(level)))
