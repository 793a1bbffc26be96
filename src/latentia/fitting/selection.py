"""Choosing the number of components and the covariance structure.

Every candidate first gets a short fit, started from its neighbours' optima. Those that might win then
get the full search.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.engine.search import Effort
from latentia.engine.state import Stop
from latentia.engine.stopping import Race
from latentia.fitting import crowded, limits
from latentia.fitting.fitter import Fit, Fitter, NotFiniteError
from latentia.models.latent import LatentModel, information
from latentia.sources.base import Dataset

CRITERIA = ("bic", "aic", "icl")
MAX_COMPONENTS = 5_000
_ALWAYS_TRIED = 9
_PATIENCE = 3  # "auto" stops this many components past the best.
_MOST_AUTOMATIC = 200
_KEPT_CELLS = 20_000
_FEW_CANDIDATES = 12
_SCREENING_GAP = 30.0
_CONTENTION = 12.0  # A short fit may be this far behind on the criterion and still win.
_MOST_CONTENDERS = 10

Key = tuple[int, str]


class Stage(IntEnum):
    SCREENED = 0  # A few steps from its neighbours' optima.
    CHALLENGED = 1  # One race of many starts, against the leader.
    FINAL = 2  # The full search.


@dataclass(frozen=True)
class Candidate:
    fit: Fit
    covariance_type: str
    log_likelihood: float
    n_parameters: int
    value: float  # Of the criterion.
    stage: Stage

    @cached_property
    def standing(self) -> tuple[float, float]:
        """Lower is better. A degenerate fit pays its penalty here too."""
        run = self.fit.run
        return -run.rank[0], self.value + 2 * (run.objective - run.score)


def total(function: Callable[..., float], fit: Fit, data: Dataset) -> float:
    parameters = fit.run.parameters
    return data.blocks.fold(lambda block: function(parameters, block), merge)


@dataclass
class Selector:
    fitter: Fitter
    build: Callable[[int, str], LatentModel]
    criterion: str
    objective_is_likelihood: bool
    candidates: dict[Key, Candidate] = field(default_factory=dict)
    growths: dict[int, tuple[Block, list[np.ndarray]]] = field(
        default_factory=dict
    )  # Shared by the structures.

    def choose(self, counts: Sequence[int] | None, structures: Sequence[str]) -> list[Candidate]:
        """All the candidates, the best first. `counts` of None goes on while the criterion improves."""
        self._refuse_if_too_large(counts, structures[0])
        if counts is not None and len(counts) == len(structures) == 1:
            return [self.judged(self.fitter.fit(self.build(counts[0], structures[0])), structures[0])]
        exact = self.fitter.engine
        self.fitter.engine = exact.within(_SCREENING_GAP)
        for n_components in counts or self._counts_while_improving():
            if n_components > self._most_components() and self.candidates:
                break
            for structure in structures:
                self._try((n_components, structure), Stage.SCREENED)
        self.fitter.engine = exact
        if len(structures) == 1 and len(self.candidates) <= _FEW_CANDIDATES and self._is_small:
            for key in [
                key for key, own in self.candidates.items() if not own.fit.run.penalty and not own.fit.notes
            ]:
                self._try(key, Stage.FINAL)
        while contest := self._next_contest(Stage.FINAL if len(structures) == 1 else Stage.CHALLENGED):
            self._try(*contest)
        return sorted(self.candidates.values(), key=lambda candidate: candidate.standing)

    def _refuse_if_too_large(self, counts: Sequence[int] | None, structure: str) -> None:
        fitter, most = self.fitter, self._most_components()
        counts = counts or range(1, _ALWAYS_TRIED + 1)
        largest = max((count for count in counts if count <= most), default=counts[0])
        if largest <= fitter.survey.n_distinct:  # Otherwise the fitter has a better reason to refuse.
            model = replace(self.build(largest, structure), row_weight=fitter.survey.row_weight)
            is_searched = fitter.searches(model) or len(counts) > 1
            limits.refuse_if_too_large(model, fitter.survey, is_searched, fitter.protect)

    def _counts_while_improving(self) -> Iterator[int]:
        for n_components in range(max(self.fitter.survey.largest_label + 1, 1), _MOST_AUTOMATIC + 1):
            if (
                n_components > _ALWAYS_TRIED
                and self.candidates
                and n_components > self._best()[0] + _PATIENCE
            ):
                return
            recent = [own for key, own in self.candidates.items() if key[0] >= n_components - _PATIENCE]
            if recent and all(own.fit.run.collapsed for own in recent):
                return
            yield n_components

    def _next_contest(self, stage: Stage) -> tuple[Key, Stage] | None:
        """The leader gets the full search, and whatever might still beat it gets as far as `stage`."""
        ranking = sorted(self.candidates, key=lambda key: self.candidates[key].standing)
        leader = self.candidates[ranking[0]]
        if leader.stage < Stage.FINAL:
            return ranking[0], Stage.FINAL
        # One component fewer than the leader may be enough, if the short fit wasted one.
        close = [
            key
            for key in ranking[:_MOST_CONTENDERS]
            if self.candidates[key].value < leader.value + 1.5 * _CONTENTION
        ]
        for key in [*close, (ranking[0][0] - 1, ranking[0][1])]:
            if key in self.candidates and self.candidates[key].stage < stage:
                return key, stage
        return None

    def _try(self, key: Key, stage: Stage) -> None:
        model, earlier = self.build(*key), self.candidates.get(key)
        leads = list(self._leads(key, model, stage))
        effort = None
        if stage == Stage.CHALLENGED:
            effort = Effort(width=16, patience=0, race=Race(self._bar(model, 0)))
        elif stage == Stage.SCREENED:
            bar = self._bar(model, _CONTENTION)
            is_first = not any(other[0] == key[0] for other in self.candidates)
            effort = Effort(
                width=2 * (is_first or not leads),
                patience=0,
                race=Race(bar) if is_first else Race(bar, first_cull=2, optimism=8),
            )
        try:
            candidate = self.judged(self.fitter.fit(model, leads, effort), key[1], stage)
        except NotFiniteError:
            if not self.candidates:
                raise
            if earlier:
                self.candidates[key] = replace(earlier, stage=stage)
            return
        if earlier and earlier.standing < (candidate.standing[0], candidate.standing[1] - 0.01):
            resumed = self.fitter.resume(earlier.fit.model, earlier.fit.run.parameters)
            candidate = self.judged(replace(resumed, notes=earlier.fit.notes), key[1], stage)
        self.candidates[key] = candidate

    def _bar(self, model: LatentModel, margin: float) -> float:
        """The log-likelihood that would bring this model within `margin` of the leader."""
        if (
            not self.candidates
            or not self.objective_is_likelihood
            or not all(f.is_builtin for f in model.emissions.families)
        ):
            return -np.inf
        leader = self.candidates[self._best()]
        if leader.fit.run.penalty or leader.fit.notes:
            return -np.inf
        cost = information(
            self.criterion, 0, model.n_parameters(leader.fit.run.parameters), self.fitter.data.total_weight
        )
        return (cost - leader.value - margin) / 2

    def _leads(self, key: Key, model: LatentModel, stage: Stage) -> Iterator[np.ndarray]:
        """Partitions from the fits with as many components, one fewer, and one more."""
        if self.fitter.n_init != "auto" or crowded.is_crowded(model):
            return
        n_components, block, rng = key[0], self.fitter.sample(model).block, self.fitter.rng

        def neighbours(wanted: int) -> list[Fit]:
            found = [
                (other[1] != key[1], c.standing, c.fit)
                for other, c in self.candidates.items()
                if c.fit.model.n_components == wanted
            ]
            return [fit for *_, fit in sorted(found, key=lambda entry: entry[:2])]

        same, final = neighbours(n_components), stage > Stage.SCREENED
        for fit in same[: 8 if final else 2]:
            yield fit.model.responsibilities(fit.run.parameters, block)
        is_stale = n_components not in self.growths or self.growths[n_components][0] is not block
        if is_stale or stage == Stage.FINAL:
            smaller = neighbours(n_components - 1)[:1]
            self.growths[n_components] = (
                block,
                [
                    part
                    for fit in smaller
                    for part in fit.model.optimum(fit.run.parameters, block).growths(6, rng)
                ],
            )
        yield from self.growths[n_components][1][: 6 if final or not same else 3]
        if block.n_rows * n_components > _KEPT_CELLS:
            self.growths = {n_components: self.growths[n_components]}
        if final:
            for fit in neighbours(n_components + 1)[:1]:
                yield from fit.model.optimum(fit.run.parameters, block).reductions(2)

    def judged(self, fit: Fit, structure: str, stage: Stage = Stage.FINAL) -> Candidate:
        model, data = fit.model, self.fitter.data
        plain = self.objective_is_likelihood and not np.any(
            model.emissions.log_prior(fit.run.parameters.emissions)
        )
        log_likelihood = fit.run.objective if plain else total(model.log_likelihood, fit, data)
        basis = total(model.best_joint, fit, data) if self.criterion == "icl" else log_likelihood
        self.fitter.engine.progress.record(data.n_rows * ((not plain) + (self.criterion == "icl")))
        n_parameters = model.n_parameters(fit.run.parameters)
        if stage == Stage.SCREENED and fit.run.converged and self.fitter.engine.stopping.tol is None:
            fit = replace(fit, run=replace(fit.run, stop=int(Stop.OUTRUN)))
        return Candidate(
            fit,
            structure,
            log_likelihood,
            n_parameters,
            information(self.criterion, basis, n_parameters, data.total_weight),
            stage,
        )

    def _best(self) -> Key:
        return min(self.candidates, key=lambda key: self.candidates[key].standing)

    def _most_components(self) -> float:
        return min(
            self.fitter.survey.n_distinct,
            self.fitter.survey.data.total_weight / self.fitter.survey.row_weight / 3,
        )

    @property
    def _is_small(self) -> bool:
        return self.fitter.data.n_rows * len(self.fitter.data.missing) <= 20_000


def component_counts(n_components: Any) -> list[int] | None:
    """None for "auto"."""
    if isinstance(n_components, str) and n_components == "auto":
        return None
    listed = n_components if isinstance(n_components, range | list | tuple | np.ndarray) else [n_components]
    if not 0 < len(listed) <= MAX_COMPONENTS or not all(
        isinstance(k, int | np.integer) and 1 <= k <= MAX_COMPONENTS for k in listed
    ):
        raise InputError(
            'n_components must be "auto", '
            f"a whole number from 1 to {MAX_COMPONENTS:,} or a range of them, not {n_components!r}"
        )
    return sorted({int(k) for k in listed})
