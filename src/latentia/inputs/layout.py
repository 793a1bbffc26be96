"""From a `family` argument and an input to a schema: which columns are used, and by which family."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from latentia.core.errors import FitWarning, InputError
from latentia.core.levels import Level
from latentia.core.statistics import merge
from latentia.families import REGISTRY, Bernoulli, Family, FamilyChoice, Gaussian
from latentia.families.base import Columns
from latentia.inputs.cells import UnusableColumn
from latentia.inputs.chunk import Chunk
from latentia.inputs.inference import MAX_LEVELS, Profile, infer
from latentia.inputs.opening import Input
from latentia.inputs.schema import Field, Schema, spelling

_YES = {"yes", "y", "true", "t", "1", "是"}


@dataclass(frozen=True)
class Layout:
    schema: Schema
    groups: list[tuple[Family, Columns]]  # Families not yet bound to data.


def lay_out(source: Input, family: FamilyChoice) -> Layout:
    head = source.head
    chosen = _requested(head, family)
    companions = {
        f.companion: head.place(f.companion, f"for the {f.name} family")
        for f in chosen.values()
        if f and f.companion is not None
    }
    for place in [*companions.values(), *(head.place(name, "to use") for name in source.reserved)]:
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
    if sparse.issparse(head.data) and all(isinstance(own, Gaussian) for own in chosen.values()):
        raise InputError("Sparse input is for counts and yes/no columns. For measurements, pass X.toarray()")
    used = {place: own for place, own in chosen.items() if own is not None}
    columns = [
        Field(
            head.title(place),
            place,
            own.name,
            reasons[place],
            _levels(head, place, own, profiles.get(place), place in automatic),
        )
        for place, own in used.items()
    ]
    columns += [Field(head.title(place), place, None, "exposure or trials") for place in companions.values()]
    backend = head.data.implementation.value if head.is_frame else None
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
        tuple(map(head.title, range(len(head.names)))), backend, tuple(columns), left_out, constants
    )
    places = {name: len(used) + slot for slot, name in enumerate(companions)}
    return Layout(schema, _grouped(list(used.values()), columns, places))


def as_family(family: object) -> Family | None:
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


def _requested(head: Chunk, family: FamilyChoice) -> dict[int, Family | None]:
    if not isinstance(family, Mapping):
        return dict.fromkeys(range(len(head.names)), as_family(family))
    chosen: dict[int, Family | None] = dict.fromkeys(range(len(head.names)))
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


def _sparse_family(matrix: sparse.sparray) -> Family:
    """One family for all columns, which keeps the rows sparse."""
    cells = matrix.data[~np.isnan(matrix.data)]
    if cells.dtype != bool and ((cells < 0).any() or (cells != np.rint(cells)).any()):
        return _DEFAULTS["gaussian"]
    return _DEFAULTS["bernoulli" if (cells <= 1).all() else "poisson"]


def _profiles(source: Input, chosen: dict[int, Family | None]) -> dict[int, Profile]:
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
    head: Chunk, place: int, family: Family, profile: Profile | None, inferred: bool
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


def _grouped(
    families: list[Family], columns: list[Field], companions: dict[Hashable, int]
) -> list[tuple[Family, Columns]]:
    """Columns with equal built-in families share one. A user's is shared where it is one object."""
    keys = {id(family): family for family in families}
    settings = {
        key: (type(family), *(getattr(family, option.name) for option in fields(family) if option.repr))
        if family.is_builtin
        else key
        for key, family in keys.items()
    }
    members: dict[Hashable, list[int]] = {}
    for slot, family in enumerate(families):
        members.setdefault(settings[id(family)], []).append(slot)
    return [
        (
            families[slots[0]],
            Columns(
                np.array(slots),
                tuple(columns[s].name for s in slots),
                tuple(columns[s].levels for s in slots),
                companions.get(families[slots[0]].companion),
            ),
        )
        for slots in members.values()
    ]
