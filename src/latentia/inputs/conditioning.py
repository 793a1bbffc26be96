"""What a model is conditional on: predictors, covariates, groups, and a series' own past."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from latentia.core.block import Block, steps_within
from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.core.statistics import merge
from latentia.families.columns import Role
from latentia.families.regression.design import MOST_TERMS, Term
from latentia.inputs.cells import UnusableColumn
from latentia.inputs.fields import RETURNS, Field
from latentia.inputs.inference import Profile
from latentia.inputs.opening import Input

#: By place in the input: a column's levels, or None for numbers.
Explanatory: TypeAlias = Mapping[int, tuple[Level, ...] | None]


@dataclass(frozen=True)
class Conditions:
    predictors: Explanatory = field(default_factory=dict)
    covariates: Explanatory = field(default_factory=dict)
    is_grouped: bool = False
    lags: int = 0
    changes: Mapping[int, str] = field(default_factory=dict)
    # Whether states follow a sequence from its start, so that no piece of it will do.
    is_ordered: bool = False
    has_long_tails: bool = False  # Whether brief states may be only those.
    stand_apart: bool = False  # Whether states are to be levels, with gaps between them as between clusters.

    @property
    def is_regression(self) -> bool:
        return bool(self.predictors or self.lags)

    def fields(self, names: Sequence[str], modelled: Sequence[Field]) -> list[Field]:
        found = [
            Field(names[place], place, role, levels=levels)
            for role, columns in ((Role.PREDICTOR, self.predictors), (Role.COVARIATE, self.covariates))
            for place, levels in columns.items()
        ]
        found += [
            Field(
                own.name,
                own.place,
                Role.PREDICTOR,
                levels=own.levels,
                scale=own.scale,
                change=own.change,
                lag=lag,
            )
            for lag in range(1, self.lags + 1)
            for own in modelled
        ]
        return found + [
            Field(own.name, own.place, Role.LEVEL, lag=lag)
            for own in modelled
            if own.change
            for lag in (0, 1)
        ]


class Given(NamedTuple):
    """The estimator's arguments."""

    predictors: Iterable[Hashable] | Hashable = None
    covariates: Iterable[Hashable] | Hashable = None
    is_grouped: bool = False
    is_sequence: bool = False

    def conditions(self, source: Input, coded: Collection[int]) -> Conditions:
        """Numbers at the `coded` places are levels."""
        predictors = _explanatory(source, self.predictors, "for a predictor", coded)
        return Conditions(
            predictors, _explanatory(source, self.covariates, "for a covariate", coded), self.is_grouped
        )


def _explanatory(
    source: Input, names: Iterable[Hashable] | Hashable, purpose: str, coded: Collection[int]
) -> Explanatory:
    if names is None:
        return {}
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    places = [source.head.place(name, purpose) for name in listed]
    if not (source.head.is_frame or set(coded).intersection(places)):
        return dict.fromkeys(places)
    profiles = source.chunks.fold(lambda chunk: {own: Profile.of(chunk, own, False) for own in places}, merge)
    return {place: _levels(source.head.title(place), profiles[place], place in coded) for place in places}


def _levels(name: str, profile: Profile, is_coded: bool) -> tuple[Level, ...] | None:
    if profile.kind == "dates":
        raise InputError(
            f"Column {name!r} holds dates. Turn it into a number, such as the days since the first"
        )
    if not profile.is_usable:
        raise UnusableColumn(name, profile.kind)
    if not profile.n_filled:
        raise InputError(f"Column {name!r} is empty, so nothing can depend on it")
    if profile.kind == "numbers" and not is_coded:
        return None
    if profile.counts is None or len(profile.counts) > MOST_TERMS:
        raise InputError(
            f"Column {name!r} has more than {MOST_TERMS} levels, too many for a coefficient each"
        )
    return profile.ranking or profile.levels


def terms_of(fields: Sequence[Field], role: Role) -> list[Term]:
    """A lognormal column's lags are on its own scale too."""
    in_logs = {own.place for own in fields if own.family in ("lognormal", "censored lognormal")}
    terms = []
    for slot, own in enumerate(fields):
        if own.role == role and len(own.levels or ()) > 1:
            terms += [
                Term(f"{own.label} = {level}", slot, code)
                for code, level in enumerate(own.levels or ())
                if code
            ]
        elif own.role == role:
            is_log = own.place in in_logs
            terms.append(
                Term("log " * is_log + "log-like " * bool(own.scale) + own.label, slot, is_log=is_log)
            )
    if len(terms) > MOST_TERMS:
        raise InputError(
            f"The {role.value}s' levels and lags make {len(terms):,} terms. The limit is {MOST_TERMS}"
        )
    return terms


def derived(fields: Sequence[Field], block: Block, is_grouped: bool) -> np.ndarray:
    """The cells as they were read, with changes and lags taken, and a group's covariates in all its rows."""
    values, bounds = np.array(block.values, float), np.asarray(block.bounds)
    steps = steps_within(bounds)
    for cells, own in zip(values, fields, strict=True):
        if own.change == RETURNS:
            _refuse(cells <= 0, own, block, "has no return, which needs values above 0. Take differences")
            cells[:] = np.log(cells / _earlier(cells, steps, 1))
        elif own.change:
            cells -= _earlier(cells, steps, 1)
        if own.lag:
            cells[:] = _earlier(cells, steps, own.lag)
        if is_grouped and own.role == Role.COVARIATE:
            common = np.repeat(np.fmax.reduceat(cells, bounds[:-1]), np.diff(bounds))
            _refuse(
                cells < common, own, block, "differs from the rest of its group, which has one set of shares"
            )
            cells[:] = common
    return values


def _earlier(cells: np.ndarray, steps: np.ndarray, lag: int) -> np.ndarray:
    return np.where(steps >= lag, np.roll(cells, lag), np.nan)


def _refuse(is_wrong: np.ndarray, own: Field, block: Block, complaint: str) -> None:
    if is_wrong.any():
        raise InputError(f"Column {own.name!r}, row {block.row_numbers[is_wrong.argmax()]} {complaint}")
