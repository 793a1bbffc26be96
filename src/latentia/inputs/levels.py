"""The levels of a coded column, in the order of their codes."""

from collections.abc import Sequence

from latentia.core.errors import InputError, listing
from latentia.core.levels import Level
from latentia.families import Bernoulli, Ordinal
from latentia.families.base import AnyFamily
from latentia.families.ordinal import MOST_ORDERED
from latentia.inputs.cells import UnusableColumn, as_level
from latentia.inputs.inference import Profile
from latentia.inputs.schema import spelling

_YES = {"yes", "y", "true", "t", "1", "是"}


def levels_of(name: str, family: AnyFamily, profile: Profile, inferred: bool) -> tuple[Level, ...] | None:
    """None for a column that a block holds as it is."""
    if not (family.coded or isinstance(family, Bernoulli)):
        return None
    if not profile.is_usable:
        raise UnusableColumn(name, profile.kind)
    if isinstance(family, Bernoulli) and family.levels is not None:
        if len(levels := _given(name, family.levels, profile)) != 2:
            raise InputError(f"The Bernoulli levels for column {name!r} must be two: no and yes")
        return levels
    if not family.coded:
        return _no_and_yes(name, profile, inferred)
    if profile.counts is None:
        raise InputError(
            f"Column {name!r} has more than {profile.most:,} levels, the limit for a categorical column"
        )
    if not profile.levels:
        raise InputError(f"Column {name!r} is empty. Leave it out")
    return _ranked(name, family, profile) if isinstance(family, Ordinal) else profile.levels


def _no_and_yes(name: str, profile: Profile, inferred: bool) -> tuple[Level, ...] | None:
    levels = profile.levels
    if levels and all(isinstance(level, bool) for level in levels):
        return False, True
    if profile.is_binary or (profile.kind == "numbers" and not inferred):
        return None
    if len(levels) != 2:
        raise InputError(
            f"Column {name!r} does not have two values, so it is not Bernoulli. Use the categorical family"
        )
    return levels[::-1] if str(levels[0]).lower() in _YES and isinstance(levels[0], str) else levels


def _ranked(name: str, family: Ordinal, profile: Profile) -> tuple[Level, ...]:
    levels = profile.ranking if family.levels is None else _given(name, family.levels, profile)
    if levels is None:
        raise InputError(
            f"Column {name!r} has words in no known order ({listing(profile.levels, 5)}). "
            "Give it, as in Ordinal(['low', 'high']), or use the categorical family"
        )
    if len(levels) > MOST_ORDERED:
        raise InputError(
            f"Column {name!r} has more than {MOST_ORDERED} levels, the limit for an ordinal column"
        )
    return levels


def _given(name: str, given: Sequence[Level], profile: Profile) -> tuple[Level, ...]:
    levels = tuple(level for level in map(as_level, given) if level is not None)
    if len(set(levels)) < len(given):
        raise InputError(f"The levels given for column {name!r} have a blank, or a level twice")
    known = set(map(spelling, levels))
    if unknown := [level for level in profile.levels if spelling(level) not in known]:
        raise InputError(
            f"Column {name!r} has values that are not among the given levels: {listing(unknown, 5)}"
        )
    return levels
