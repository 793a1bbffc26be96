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
from latentia.core.block import Block, Values, bounds_between, cumulative_within, cut_points
from latentia.core.errors import FitWarning, InputError, listing
from latentia.core.levels import Level, folded
from latentia.core.section import Section
from latentia.core.types import OwnRows
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Bounded
from latentia.families.columns import Columns, InputColumn, Role, Scale
from latentia.families.regression.design import Design
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk
from latentia.inputs.conditioning import derived, terms_of
from latentia.inputs.fields import RETURNS, Field
from latentia.inputs.inference import plain

LARGEST_VALUE = 1e140  # Squares must stay finite.
_COMPACT_CELLS = 2**18  # Smaller tables are always held as float64, which needs no other compiled kernel.


@dataclass(frozen=True, eq=False)
class Schema:
    names: tuple[str, ...]  # Of all the input's columns.
    library: str | None  # That of a frame, or None for an array.
    fields: tuple[Field, ...]  # One for each of a block's columns.
    left_out: dict[str, str]  # Why, by column.
    constants: dict[str, Level]  # The one value of those left out for being constant.
    is_grouped: bool = False  # Whether a block's bounds are those of groups, and not of sequences.
    predictors: Design | None = None
    covariates: Design | None = None

    def saved(self) -> Document:
        return (
            {
                "names": self.names,
                "library": self.library,
                "used": [field.saved() for field in self.fields],
                "left_out": [
                    {"name": name, "reason": reason, "constant": self.constants.get(name)}
                    for name, reason in self.left_out.items()
                ],
            }
            | {role: design.saved() for role, design in self.designs.items()}
            | ({"grouped": True} if self.is_grouped else {})
        )

    @classmethod
    def restored(cls, saved: Section) -> "Schema":
        names, left_out, constants = saved.texts("names"), {}, {}
        for column in saved.sections("left_out"):
            left_out[name := column.get("name", str)] = column.get("reason", str)
            if isinstance(constant := column["constant"], Level):
                constants[name] = constant
        fields = tuple(Field.restored(field, len(names)) for field in saved.sections("used"))
        if len({(field.place, field.role, field.point, field.lag) for field in fields}) < len(fields):
            raise saved.refusal("used", "not list a column twice")
        predictors, covariates = (
            Design.restored(terms, saved.section(role)) if (terms := terms_of(fields, role)) else None
            for role in (Role.PREDICTOR, Role.COVARIATE)
        )
        is_grouped = saved.holds("grouped") and saved.get("grouped", bool)
        library = saved.optional("library", str)
        return cls(tuple(names), library, fields, left_out, constants, is_grouped, predictors, covariates)

    @property
    def designs(self) -> dict[str, Design]:
        """By role."""
        found = {Role.PREDICTOR.value: self.predictors, Role.COVARIATE.value: self.covariates}
        return {role: design for role, design in found.items() if design}

    @cached_property
    def lags(self) -> int:
        return max((own.lag for own in self.fields if own.role == Role.PREDICTOR), default=0)

    @cached_property
    def changes(self) -> dict[str, str]:
        """By column."""
        return {own.name: own.change for own in self.fields if own.change}

    @property
    def n_leading(self) -> int:
        """The first rows of a sequence, which only supply lags and an earlier level."""
        return self.lags + bool(self.changes)

    def slots(self, *roles: Role) -> np.ndarray:
        return np.array([slot for slot, own in enumerate(self.fields) if own.role in roles], int)

    def slot_of(self, place: int, role: Role, lag: int = 0) -> int:
        for slot, own in enumerate(self.fields):
            if (own.place, own.role, own.lag) == (place, role, lag):
                return slot
        raise InputError(
            f"column {self.names[place]!r} must also be listed as {role.value}, with a lag of {lag}"
        )

    def unusable(self, block: Block) -> np.ndarray:
        """The rows that a model is only conditional on, or that lack what all its terms need.

        In a sequence, those are the rows before the first one that has its predictors and an earlier level.
        """
        if block.bounds is None or self.is_grouped:
            return block.has_blank(self.slots(Role.PREDICTOR, Role.COVARIATE))
        return cumulative_within(~block.has_blank(self.slots(Role.PREDICTOR, Role.LEVEL)), block.bounds) == 0

    def usable(self, block: Block) -> Block | None:
        return block.without(self.unusable(block)) if self.is_conditional else block

    @cached_property
    def is_conditional(self) -> bool:
        return bool(len(self.slots(Role.PREDICTOR, Role.COVARIATE, Role.LEVEL)))

    def notes(self) -> list[str]:
        """On the columns that are left out."""
        notes = [f"Column {name!r} is left out: {reason}." for name, reason in self.left_out.items()]
        if len(notes) > 8:
            notes[5:] = [f"{len(notes) - 5} more columns are left out. `left_out_` names them."]
        for role, design in self.designs.items():
            if aliased := [
                term.name for term, is_kept in zip(design.terms, design.kept, strict=True) if not is_kept
            ]:
                notes.append(
                    f"Among the {role}s, the coefficient of {listing(aliased, 8)} is held at 0: "
                    "it is constant, or collinear with the earlier ones."
                )
        return notes

    def columns(self, slots: Sequence[int] | np.ndarray, inputs: Iterable[InputColumn] = ()) -> Columns:
        """For a family that models these of a block's columns."""
        fields = [self.fields[slot] for slot in slots]
        levels = tuple(own.levels if own.point is None else ("other", plain(own.point)) for own in fields)
        scales = {slot: own.scale for slot, own in zip(slots, fields, strict=True) if own.scale}
        returns = {
            slot: self.slot_of(own.place, Role.LEVEL)
            for slot, own in zip(slots, fields, strict=True)
            if own.change == RETURNS
        }
        names = tuple(own.name for own in fields)
        return Columns(np.array(slots), names, levels, tuple(inputs), scales, returns)

    def cut(
        self, chunk: Chunk, groups: Sequence[tuple[AnyFamily, Columns]], n_components: int
    ) -> list[Callable[[], Block]]:
        """A maker for each block of a chunk, so that threads share the copying and none need be kept."""
        if chunk.is_sparse and self.is_conditional:
            raise InputError("Predictors, covariates, lags and changes need dense rows. Pass X.toarray()")
        places = self.places_in(chunk)
        read = self._reader(chunk, places)
        narrowing = len(places) > 32 and chunk.n_rows * len(places) > _COMPACT_CELLS and self._is_whole

        def make(start: int, stop: int) -> Block:
            rows = slice(start, stop) if chunk.order is None else chunk.order[start:stop]
            bounds = bounds_between(chunk.bounds, start, stop)
            positions = (
                range(chunk.first_row + start, chunk.first_row + stop)
                if chunk.order is None
                else chunk.first_row + chunk.order[start:stop]
            )
            values = read(rows)
            if self.is_conditional and bounds is not None:
                values = derived(
                    self.fields, Block(values, bounds=bounds, positions=positions), self.is_grouped
                )
            block = Block(
                self.encoded(values),
                None if chunk.weights is None else chunk.weights[rows],
                None if chunk.labels is None else chunk.labels[rows],
                bounds,
                positions,
            )
            self._validate(block, groups)
            return _narrowed(block) if narrowing else block

        width = max(1 if chunk.is_sparse else len(places), n_components)
        return [partial(make, *span) for span in pairwise(cut_points(chunk.n_taken, width, chunk.bounds))]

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
        # A level comes after its changes, and takes their place.
        own = {
            field.place: (field, cells)
            for field, cells in zip(self.fields, values, strict=True)
            if field.is_own
        }
        by_place = [own[place] for place in sorted(own)]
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
            (slot, field.scale, [] if field.lag else points.get(field.place, []))
            for slot, field in enumerate(self.fields)
            if field.scale or (field.role == Role.MODELLED and field.place in points)
        ]

    @cached_property
    def _is_coded(self) -> bool:
        return any(field.levels for field in self.fields)


_WHOLE_FAMILIES = ("bernoulli", "binomial", "multinomial", "poisson", "negative_binomial")


def in_users_terms(field: Field, values: np.ndarray) -> np.ndarray:
    """One column's values in the user's terms."""
    if field.levels is not None:
        return np.array([*field.levels, None], dtype=object)[
            np.rint(np.nan_to_num(values, nan=-1)).astype(int)
        ]
    is_whole = (field.family or "").rpartition(" ")[2] in _WHOLE_FAMILIES
    return np.rint(values).astype(np.int64) if is_whole and not np.isnan(values).any() else values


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
