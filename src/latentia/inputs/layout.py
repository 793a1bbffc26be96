"""From a `family` argument and an input to a schema: which columns are used, and by which family."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from latentia.core.arguments import options_of
from latentia.core.errors import FitWarning, InputError
from latentia.core.levels import Level
from latentia.core.statistics import merge
from latentia.families import REGISTRY, AnyFamily, Bernoulli, Family, FamilyChoice
from latentia.families.capabilities import Structured
from latentia.families.columns import Columns, InputColumn, Role
from latentia.families.custom import CustomFamily
from latentia.inputs.cells import UnusableColumn
from latentia.inputs.chunk import Chunk
from latentia.inputs.inference import MAX_LEVELS, Profile, infer
from latentia.inputs.opening import Input
from latentia.inputs.schema import Field, Schema, spelling

_YES = {"yes", "y", "true", "t", "1", "是"}


@dataclass(frozen=True)
class Layout:
    schema: Schema
    groups: list[tuple[AnyFamily, Columns]]  # Families not yet bound to data.


def lay_out(source: Input, family: FamilyChoice) -> Layout:
    head = source.head
    chosen = _requested(head, family)
    inputs = {
        (role, name): head.place(name, f"for the {own.name} family")
        for own in chosen.values()
        if own
        for role, name in _inputs_of(own)
    }
    for place in [*inputs.values(), *(head.place(name, "to use") for name in source.reserved)]:
        chosen.pop(place, None)
    named = {head.place(name, "") for name in family} if isinstance(family, Mapping) else set()
    index = sorted({head.place(name, "") for name in head.index}.intersection(chosen) - named)
    left_out = {head.title(place): "it is the table's index" for place in index}
    chosen = {place: own for place, own in chosen.items() if head.title(place) not in left_out}
    reasons = dict.fromkeys(chosen, "as asked")
    if sparse.issparse(head.data) and None in chosen.values():
        common = _sparse_family(head.data)
        chosen = {place: own or common for place, own in chosen.items()}
    profiles = _profiles(source, chosen)
    automatic = [place for place, own in chosen.items() if own is None]
    all_binary = all(profiles[place].is_binary for place in automatic) and any(
        len(profiles[place].levels) == 2 for place in automatic
    )
    for place in automatic:
        name, reasons[place] = (
            ("bernoulli", "two values")
            if all_binary
            else infer(head.title(place), profiles[place], place in named, source.is_weighted)
        )
        if name is None:
            left_out[head.title(place)] = reasons[place]
            del chosen[place]
        else:
            chosen[place] = as_family(name)
    if not chosen and source.n_rows == 1:
        raise InputError("There is 1 sample, so there is nothing to fit")
    if not chosen:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
        raise InputError(f"No column is left to model ({why})" if why else "No column is left to model")
    if sparse.issparse(head.data) and all(isinstance(own, Structured) for own in chosen.values()):
        raise InputError("Sparse input is for counts and yes/no columns. For measurements, pass X.toarray()")
    used = {place: own for place, own in chosen.items() if own is not None}
    columns = [
        Field(
            head.title(place),
            place,
            Role.MODELLED,
            own.name,
            reasons[place],
            _levels(head, place, own, profiles.get(place), place in automatic),
        )
        for place, own in used.items()
    ]
    columns += [Field(head.title(place), place, role) for (role, _), place in inputs.items()]
    library = head.data.implementation.value if head.is_frame else None
    constants = {
        head.title(p): profiles[p].levels[0]
        for p in automatic
        if p not in used and _is_fixed_number(profiles[p])
    }
    for column in columns:
        if len(set(map(spelling, column.levels or ()))) < len(column.levels or ()):
            warnings.warn(
                f"Column {column.name!r} has levels that differ only in case or spaces. They are kept apart.",
                FitWarning,
                stacklevel=2,
            )
    schema = Schema(
        tuple(map(head.title, range(len(head.names)))), library, tuple(columns), left_out, constants
    )
    input_slots = {key: len(used) + slot for slot, key in enumerate(inputs)}
    return Layout(schema, _grouped(list(used.values()), schema, input_slots))


def as_family(family: object) -> AnyFamily | None:
    """None stands for "auto"."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if isinstance(family, str) and family.lower() in ("auto", *REGISTRY):
        return _DEFAULTS.get(family.lower())
    raise InputError(
        f"Unknown family {family!r}. Use one of {', '.join(REGISTRY)}, or an object from latentia.families"
    )


_DEFAULTS = {name: family() for name, family in REGISTRY.items()}


def _requested(head: Chunk, family: FamilyChoice) -> dict[int, AnyFamily | None]:
    if not isinstance(family, Mapping):
        return dict.fromkeys(range(len(head.names)), as_family(family))
    chosen: dict[int, AnyFamily | None] = dict.fromkeys(range(len(head.names)))
    for name, own in family.items():
        place = head.place(name, "to give a family")
        if own is None:
            del chosen[place]
        else:
            chosen[place] = as_family(own)
    return chosen


def _is_fixed_number(profile: Profile) -> bool:
    """A lone word or a lone 1 may be a tick, whose blanks mean "no". Another lone number is a constant."""
    return profile.kind == "numbers" and profile.low == profile.high != 1


def _sparse_family(matrix: sparse.sparray) -> AnyFamily:
    """One family for all columns, which keeps the rows sparse."""
    cells = matrix.data[~np.isnan(matrix.data)]
    if cells.dtype != bool and ((cells < 0).any() or (cells != np.rint(cells)).any()):
        return _DEFAULTS["gaussian"]
    return _DEFAULTS["bernoulli" if (cells <= 1).all() else "poisson"]


def _profiles(source: Input, chosen: dict[int, AnyFamily | None]) -> dict[int, Profile]:
    wanted = {
        place: own is not None and own.coded
        for place, own in chosen.items()
        if own is None or own.coded or (isinstance(own, Bernoulli) and source.head.is_frame)
    }
    if not wanted:
        return {}
    return source.chunks.fold(
        lambda chunk: {place: Profile.of(chunk, place, as_given) for place, as_given in wanted.items()}, merge
    )


def _levels(
    head: Chunk, place: int, family: AnyFamily, profile: Profile | None, inferred: bool
) -> tuple[Level, ...] | None:
    if profile is None or not (family.coded or isinstance(family, Bernoulli)):
        return None
    if not profile.is_usable:
        raise UnusableColumn(head.title(place), profile.kind)
    levels = profile.levels
    if family.coded:
        if profile.counts is None:
            raise InputError(
                f"Column {head.title(place)!r} has more than {MAX_LEVELS:,} levels, "
                "the limit for a categorical column"
            )
        if not levels:
            raise InputError(f"Column {head.title(place)!r} is empty. Leave it out")
        return levels
    if levels and all(isinstance(level, bool) for level in levels):
        return False, True
    if profile.is_binary or (profile.kind == "numbers" and not inferred):
        return None
    if len(levels) != 2:
        raise InputError(
            f"Column {head.title(place)!r} does not have two values, so it is not Bernoulli. "
            "Use the categorical family"
        )
    return levels[::-1] if str(levels[0]).lower() in _YES and isinstance(levels[0], str) else levels


def _inputs_of(family: AnyFamily) -> list[tuple[Role, Hashable]]:
    return [(role, name) for role, names in family.inputs.items() for name in names]


def _grouped(
    families: list[AnyFamily], schema: Schema, input_slots: dict[tuple[Role, Hashable], int]
) -> list[tuple[AnyFamily, Columns]]:
    """Columns with equal built-in families share one. A user's is shared where it is one object."""
    distinct = {id(family): family for family in families}
    keys = {
        key: key if isinstance(family, CustomFamily) else (type(family), *options_of(family).values())
        for key, family in distinct.items()
    }
    members: dict[Hashable, list[int]] = {}
    for slot, family in enumerate(families):
        members.setdefault(keys[id(family)], []).append(slot)
    groups = []
    for slots in members.values():
        family = families[slots[0]]
        inputs = [InputColumn(role, input_slots[role, name]) for role, name in _inputs_of(family)]
        groups.append((family, schema.columns(slots, inputs)))
    return groups
