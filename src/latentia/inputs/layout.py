"""From a `family` argument and an input to a schema: which columns are used, and by which family."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from latentia.core.arguments import options_of
from latentia.core.errors import FitWarning, InputError
from latentia.core.levels import Level
from latentia.core.statistics import merge
from latentia.families import Bernoulli, Family, FamilyChoice, Ordinal
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Structured
from latentia.families.columns import Columns, InputColumn, Role
from latentia.families.custom import CustomFamily
from latentia.families.wrappers.recoded import PointMasses, Recoding, recoding_of
from latentia.inputs.chunk import Chunk
from latentia.inputs.conditioning import Conditions, Given
from latentia.inputs.fields import Field
from latentia.inputs.inference import MAX_LEVELS, MAX_SYMBOLS, Profile, infer, is_alphabet
from latentia.inputs.levels import levels_of
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema, spelling

ASKED = "as asked"


@dataclass(frozen=True)
class Layout:
    schema: Schema
    groups: list[tuple[AnyFamily, Columns]]  # Families not yet bound to data.


class Choice(NamedTuple):
    """How one column is modelled."""

    recoding: Recoding
    reason: str
    levels: tuple[Level, ...] | None

    @property
    def is_automatic(self) -> bool:
        return self.reason != ASKED


@dataclass(frozen=True)
class Plan:
    """Columns go by their places in the input."""

    names: tuple[str, ...]
    library: str | None
    choices: dict[int, Choice]
    inputs: dict[tuple[Role, Hashable], int]
    left_out: dict[str, str]
    constants: dict[str, Level]
    conditions: Conditions = field(default_factory=Conditions)
    notes: tuple[str, ...] = ()  # On what was chosen.

    def is_like(self, other: "Plan") -> bool:
        """Whether the two make the same model, whatever their reasons."""
        first, second = (
            {place: own.recoding for place, own in plan.choices.items()} for plan in (self, other)
        )
        return first == second and self.conditions == other.conditions

    def without(self, reasons: Mapping[int, str]) -> Self:
        choices = {place: own for place, own in self.choices.items() if place not in reasons}
        left_out = self.left_out | {self.names[place]: reason for place, reason in reasons.items()}
        return replace(self, choices=choices, left_out=left_out)

    def layout(self) -> Layout:
        """A block has the modelled columns, then the hurdles' markers, the inputs, and the conditions."""
        names, choices, changes = self.names, self.choices, self.conditions.changes
        modelled = [
            Field(
                names[place],
                place,
                Role.MODELLED,
                recoding.title,
                reason,
                levels,
                recoding.scale,
                change=changes.get(place),
            )
            for place, (recoding, reason, levels) in choices.items()
        ]
        markers = [
            Field(names[place], place, Role.POINT, point=point)
            for place, own in choices.items()
            for point in own.recoding.points
        ]
        inputs = [Field(names[place], place, role) for (role, _), place in self.inputs.items()]
        fields = (*modelled, *markers, *inputs, *self.conditions.fields(names, modelled))
        schema = Schema(
            names, self.library, fields, self.left_out, self.constants, self.conditions.is_grouped
        )
        families = [own.recoding.family for own in choices.values()] + [PointMasses()] * len(markers)
        input_slots = {key: len(families) + slot for slot, key in enumerate(self.inputs)}
        return Layout(schema, _grouped(families, schema, input_slots))


def plan_for(source: Input, family: FamilyChoice, given: Given | None = None) -> Plan:
    """Automatic columns get the family that their own cells suggest."""
    head = source.head
    asked = _requested(head, family)
    inputs = {
        (role, name): head.place(name, f"for the {own.title} family")
        for own in asked.values()
        if own
        for role, name in _inputs_of(own.family)
    }
    coded = {
        place for place, own in asked.items() if own and own.family.coded and isinstance(family, Mapping)
    }
    conditions = given.conditions(source, coded) if given else Conditions()
    reserved = (head.place(name, "to use") for name in source.reserved)
    for place in [*inputs.values(), *reserved, *conditions.predictors, *conditions.covariates]:
        asked.pop(place, None)
    named = {head.place(name, "") for name in family} if isinstance(family, Mapping) else set()
    index = sorted({head.place(name, "") for name in head.index}.intersection(asked) - named)
    left_out = {head.title(place): "it is the table's index" for place in index}
    asked = {place: own for place, own in asked.items() if place not in index}
    if head.is_sparse and None in asked.values():
        common = recoding_of(_sparse_family(head.data))
        asked = {place: own or common for place, own in asked.items()}
    # A column beside others has too few rows for each of so many levels, but a sequence's only one may not.
    may_be_alphabet = len(asked) == 1 and bool(given and given.is_sequence)
    profiles = _profiles(source, asked, may_be_alphabet)
    automatic = [profiles[place] for place, own in asked.items() if own is None]
    all_binary = all(own.is_binary for own in automatic) and any(len(own.levels) == 2 for own in automatic)
    choices, constants = {}, {}
    for place, own in asked.items():
        title, reason = head.title(place), ASKED
        if own is None:
            profile = profiles[place]
            name, reason = (
                ("bernoulli", "two values")
                if all_binary
                else infer(title, profile, place in named, source.is_weighted)
            )
            if may_be_alphabet and is_alphabet(profile):
                name, reason = "categorical", "many symbols"
            if name is None:
                left_out[title] = reason
                if _is_fixed_number(profile):
                    constants[title] = profile.levels[0]
                continue
            own = recoding_of(name)
        levels = levels_of(title, own.family, profiles[place], reason != ASKED) if place in profiles else None
        if levels and len(set(map(spelling, levels))) < len(levels):
            warnings.warn(
                f"Column {title!r} has levels that differ only in case or spaces. They are kept apart.",
                FitWarning,
                stacklevel=2,
            )
        choices[place] = Choice(own, reason, levels)
    _refuse_if_unusable(source, choices, left_out)
    library = head.data.implementation.value if head.is_frame else None
    names = tuple(map(head.title, range(len(head.names))))
    return Plan(names, library, choices, inputs, left_out, constants, conditions)


def as_recoding(family: object) -> Recoding | None:
    """None stands for "auto"."""
    return None if isinstance(family, str) and family.lower() == "auto" else recoding_of(family)


def _requested(head: Chunk, family: FamilyChoice) -> dict[int, Recoding | None]:
    if not isinstance(family, Mapping):
        return dict.fromkeys(range(len(head.names)), as_recoding(family))
    chosen: dict[int, Recoding | None] = dict.fromkeys(range(len(head.names)))
    for name, own in family.items():
        place = head.place(name, "to give a family")
        if own is None:
            del chosen[place]
        else:
            chosen[place] = as_recoding(own)
    return chosen


def _refuse_if_unusable(source: Input, choices: dict[int, Choice], left_out: dict[str, str]) -> None:
    if not choices and source.n_rows == 1:
        raise InputError("There is 1 sample, so there is nothing to fit")
    if not choices:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
        raise InputError(f"No column is left to model ({why})" if why else "No column is left to model")
    families = (own.recoding.family for own in choices.values())
    if source.head.is_sparse and all(isinstance(own, Structured) for own in families):
        raise InputError("Sparse input is for counts and yes/no columns. For measurements, pass X.toarray()")


def _is_fixed_number(profile: Profile) -> bool:
    """A lone word or a lone 1 may be a tick, whose blanks mean "no". Another lone number is a constant."""
    return profile.kind == "numbers" and profile.low == profile.high != 1


def _sparse_family(matrix: sparse.sparray) -> str:
    """One family for all columns, which keeps the rows sparse."""
    cells = matrix.data[~np.isnan(matrix.data)]
    if cells.dtype != bool and ((cells < 0).any() or (cells != np.rint(cells)).any()):
        return "gaussian"
    return "bernoulli" if (cells <= 1).all() else "poisson"


def _profiles(source: Input, asked: dict[int, Recoding | None], may_be_alphabet: bool) -> dict[int, Profile]:
    wanted = {
        place: own is not None and own.family.coded
        for place, own in asked.items()
        if own is None
        or own.family.coded
        or (isinstance(own.family, Bernoulli) and (source.head.is_frame or own.family.levels))
    }
    if not wanted:
        return {}

    def profile(chunk: Chunk, place: int) -> Profile:
        is_coded = wanted[place]
        return Profile.of(chunk, place, is_coded, MAX_SYMBOLS if is_coded or may_be_alphabet else MAX_LEVELS)

    return source.chunks.fold(lambda chunk: {place: profile(chunk, place) for place in wanted}, merge)


def _inputs_of(family: AnyFamily) -> list[tuple[Role, Hashable]]:
    return [(role, name) for role, names in family.inputs.items() for name in names]


def _grouped(
    families: list[AnyFamily], schema: Schema, input_slots: dict[tuple[Role, Hashable], int]
) -> list[tuple[AnyFamily, Columns]]:
    """Columns with equal built-in families share one. A user's is shared where it is one object."""
    keys = {key: _key(family) for key, family in {id(family): family for family in families}.items()}
    members: dict[Hashable, list[int]] = {}
    for slot, family in enumerate(families):
        members.setdefault(keys[id(family)], []).append(slot)
    groups = []
    for slots in members.values():
        family = families[slots[0]]
        inputs = [InputColumn(role, input_slots[role, name]) for role, name in _inputs_of(family)]
        groups.append((family, schema.columns(slots, inputs)))
    return groups


def _key(option: object) -> Hashable:
    if isinstance(option, CustomFamily):
        return id(option)
    if isinstance(option, Ordinal | Bernoulli):  # Its levels are the column's by now.
        return type(option)
    if isinstance(option, Family):
        return type(option), *map(_key, options_of(option).values())
    return option
