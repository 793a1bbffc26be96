"""The search's policy: how many starts race, how soon they are dropped, and when to give up."""

from dataclasses import dataclass, field

import numpy as np

from latentia.engine.race import Race
from latentia.engine.state import Rank

_RACE_WORK = 6e6  # Multiply-adds in one step of a race, beyond which more runs cost real time.
_FEW_TOPICS = 16  # Up to here a start seldom misses a topic, so large moves are not worth their cost.


@dataclass(frozen=True)
class Effort:
    width: int  # Runs in one race.
    patience: int  # Races in a row that may find nothing better.
    max_races: int = 40
    race: Race = field(default_factory=Race)


#: For a user's model, whose cost is not known.
MODERATE = Effort(width=10, patience=2)
#: Runs on their way to collapse lead any race, so here nobody is dropped before that has shown.
PATIENT = Effort(width=16, patience=1, race=Race(first_cull=60))
#: For a repair of a fit that was not searched for.
BRIEF = Effort(width=8, patience=1)
#: For a simple model that only guides the starts of another.
PILOT = Effort(width=8, patience=0)
#: For a first look at a candidate number of groups, beside its neighbours' optima.
FOR_GROUPS = Effort(width=3, patience=0, race=Race(last_cull=7))
#: The same for lines, which cross, so that a neighbour's optimum is seldom one split away.
FOR_LINES = Effort(width=8, patience=1, max_races=3, race=Race(last_cull=7))
#: For the one that leads.
FOR_LEADING_GROUPS = Effort(width=12, patience=1, max_races=4, race=Race(last_cull=16))
#: For thousands of symbols, whose sample is large, and whose starts from their neighbours seldom fail.
FOR_ALPHABETS = Effort(width=4, patience=1, max_races=2, race=Race(last_cull=7))


def full(work: float, n_components: int, is_sample: bool) -> Effort:
    """For the best optimum. `work` is the multiply-adds in one step of one run."""
    width = int(np.clip(_RACE_WORK / work, 8, 32))
    if is_sample:  # A sample is too noisy to tell apart the fine optima that a wide race finds.
        width = min(width, 4 * n_components + 4)
    return Effort(width, patience=4 if work * width < 2 * _RACE_WORK else 2)


def screening(to_beat: Rank, is_first_of_its_size: bool, has_suggestions: bool) -> Effort:
    """For a first look at one of many candidates, from its neighbours' optima."""
    if is_first_of_its_size:
        return Effort(width=2, patience=0, race=Race(to_beat))
    return Effort(0 if has_suggestions else 2, patience=0, race=Race(to_beat, first_cull=2, optimism=8))


def challenge(to_beat: Rank) -> Effort:
    """For a candidate that may still beat the leader."""
    return Effort(width=16, patience=0, race=Race(to_beat))


def for_topics(n_topics: int) -> Effort:
    """A topic model's start costs dozens of passes, and seldom fails."""
    return Effort(width=2, patience=1, max_races=int(n_topics > _FEW_TOPICS))
