"""Choosing the number of components and the covariance structure by an information criterion.

Every candidate first gets a short fit, started from its neighbours' optima. Those that might win then
get the full search.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from latentia.core.block import Block
from latentia.core.statistics import merge
from latentia.core.trees import take
from latentia.engine import effort as efforts
from latentia.engine.effort import Effort
from latentia.engine.state import LOWEST, Rank, Stop
from latentia.families.capabilities import Continuous
from latentia.fitting import limits
from latentia.fitting.fit import Trial
from latentia.fitting.repair import Fit, Fitter, NotFiniteError
from latentia.fitting.search.many_components import has_many_components
from latentia.fitting.search.searcher import TableSearcher
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel, information

CRITERIA = ("bic", "aic", "icl")
_ALWAYS_TRIED = 9
_PATIENCE = 3  # "auto" stops this many components past the best.
MOST_AUTOMATIC = 200
_KEPT_CELLS = 20_000
_FEW_CANDIDATES, _FEW_CELLS = 12, 20_000  # Within both, every sound candidate gets the full search.
_NEAR = 2  # Components past the best.
_SCREENING_GAP = 30.0
_CONTENTION = 12.0  # A short fit may be this far behind on the criterion and still win.
_MOST_CONTENDERS = 10


class Size(NamedTuple):
    n_components: int
    structure: str


class Stage(IntEnum):
    SCREENED = 0  # A few steps from its neighbours' optima.
    CHALLENGED = 1  # One race of many starts, against the leader.
    FINAL = 2  # The full search.


@dataclass(frozen=True)
class Contender:
    fit: Fit
    structure: str
    log_likelihood: float
    n_parameters: int
    value: float  # Of the criterion.
    stage: Stage
    unit: float  # The weight that is one row's evidence.

    @cached_property
    def standing(self) -> tuple[float, float]:
        """Lower is better. A degenerate fit pays its penalty here too."""
        run = self.fit.run
        return -run.rank.soundness, self.value + 2 * run.handicap / self.unit

    @property
    def is_sound(self) -> bool:
        return not (self.fit.run.is_degenerate or self.fit.repairs)


@dataclass
class Selection:
    fitter: Fitter
    build: Callable[[int, str], TableModel]
    criterion: str
    objective_is_likelihood: bool
    contenders: dict[Size, Contender] = field(default_factory=dict)
    # By number of components: a sample, and partitions of it that the structures share.
    growths: dict[int, tuple[Block, list[np.ndarray]]] = field(default_factory=dict)

    def choose(self, counts: Sequence[int] | None, structures: Sequence[str]) -> list[Trial[TableModel]]:
        """All the candidates, the best first. `counts` of None goes on while the criterion improves."""
        self.refuse_if_too_large(counts, structures[0])
        if counts is not None and len(counts) == len(structures) == 1:
            return self.only(self.fitter.fit(self.build(counts[0], structures[0])), structures[0])
        for n_components in counts or self._counts_while_improving():
            if n_components > self._most_components() and self.contenders:
                break
            for structure in structures:
                self._try(Size(n_components, structure), Stage.SCREENED)
        data = self.fitter.searcher.data
        is_small = len(self.contenders) <= _FEW_CANDIDATES and data.n_rows * len(data.missing) <= _FEW_CELLS
        if len(structures) == 1 and is_small:
            for size in [size for size, own in self.contenders.items() if own.is_sound]:
                if counts or not self._is_slow_and_far(size):
                    self._try(size, Stage.FINAL)
        while contest := self._next_contest(Stage.FINAL if len(structures) == 1 else Stage.CHALLENGED):
            self._try(*contest)
        best, *others = (self.contenders[size] for size in self._ranking())
        return [replace(self._trial(best), notes=refusals(best, others)), *map(self._trial, others)]

    def only(self, fit: Fit, structure: str) -> list[Trial[TableModel]]:
        """Where there is nothing to choose."""
        return [self._trial(self._judged(fit, structure, Stage.FINAL))]

    def refuse_if_too_large(self, counts: Sequence[int] | None, structure: str) -> None:
        fitter, most = self.fitter, self._most_components()
        counts = counts or range(1, _ALWAYS_TRIED + 1)
        largest = max((count for count in counts if count <= most), default=counts[0])
        if largest <= fitter.survey.n_distinct:  # Otherwise the fitter has a better reason to refuse.
            model = self.build(largest, structure)
            is_searched = fitter.searcher.searches(model) or len(counts) > 1
            limits.refuse_if_too_large(model, fitter.survey, is_searched, fitter.may_repair)

    def _counts_while_improving(self) -> Iterator[int]:
        for count in range(max(self.fitter.survey.largest_label + 1, 1), MOST_AUTOMATIC + 1):
            if (
                count > _ALWAYS_TRIED
                and self.contenders
                and count > self._ranking()[0].n_components + _PATIENCE
            ):
                return
            recent = [own for size, own in self.contenders.items() if size.n_components >= count - _PATIENCE]
            if recent and all(own.fit.run.collapsed for own in recent):
                return
            yield count

    def _is_slow_and_far(self, size: Size) -> bool:
        """Spare lines, logits and states take hundreds of steps to settle, in each run of a search."""
        is_plain = self.contenders[size].fit.model.is_plain_mixture
        return not is_plain and size.n_components > self._ranking()[0].n_components + _NEAR

    def _next_contest(self, stage: Stage) -> tuple[Size, Stage] | None:
        """The leader gets the full search, and whatever might still beat it gets as far as `stage`."""
        ranking = self._ranking()
        first, leader = ranking[0], self.contenders[ranking[0]]
        if leader.stage < Stage.FINAL:
            return first, Stage.FINAL
        limit = leader.value + 1.5 * _CONTENTION
        close = [size for size in ranking[:_MOST_CONTENDERS] if self.contenders[size].value < limit]
        # One component fewer than the leader may be enough, if the short fit wasted one.
        for size in [*close, Size(first.n_components - 1, first.structure)]:
            if size in self.contenders and self.contenders[size].stage < stage:
                return size, stage
        return None

    def _try(self, size: Size, stage: Stage) -> None:
        fitter = self._fitter_at(stage)
        model, earlier = self.build(*size), self.contenders.get(size)
        partitions = list(self._partitions(fitter.searcher, size, model, stage))
        effort = self._effort(size, model, stage, bool(partitions))
        try:
            found = self._judged(fitter.fit(model, partitions, effort), size.structure, stage)
        except NotFiniteError:
            if not self.contenders:
                raise
            if earlier:
                self.contenders[size] = replace(earlier, stage=stage)
            return
        if earlier and earlier.standing < (found.standing[0], found.standing[1] - 0.01):
            with suppress(NotFiniteError):  # It was ahead because it was collapsing.
                resumed = fitter.resume(earlier.fit.model, earlier.fit.run.parameters)
                found = self._judged(replace(resumed, repairs=earlier.fit.repairs), size.structure, stage)
        self.contenders[size] = found

    def _fitter_at(self, stage: Stage) -> Fitter:
        return self.fitter.within(_SCREENING_GAP) if stage == Stage.SCREENED else self.fitter

    def _effort(self, size: Size, model: TableModel, stage: Stage, has_suggestions: bool) -> Effort | None:
        if stage == Stage.SCREENED:
            is_first = all(other.n_components != size.n_components for other in self.contenders)
            return efforts.screening(self._to_beat(model, _CONTENTION), is_first, has_suggestions)
        return efforts.challenge(self._to_beat(model, 0)) if stage == Stage.CHALLENGED else None

    def _to_beat(self, model: TableModel, margin: float) -> Rank:
        """The log-likelihood that would bring this model within `margin` of the leader."""
        if not self.contenders or not self.objective_is_likelihood or model.has_user_code:
            return LOWEST
        if not (leader := self.contenders[self._ranking()[0]]).is_sound:
            return LOWEST
        n_parameters = model.n_parameters(leader.fit.run.parameters)
        cost = information(
            self.criterion, 0, n_parameters, self.fitter.searcher.data.total_weight / self._unit
        )
        return Rank(0, (cost - leader.value - margin) / 2 * self._unit)

    def _partitions(
        self, searcher: TableSearcher, size: Size, model: TableModel, stage: Stage
    ) -> Iterator[np.ndarray]:
        """From the fits with as many components, one fewer, and one more."""
        if searcher.n_init != "auto" or has_many_components(model):
            return
        count, block, is_serious = size.n_components, searcher.sample(model).block, stage > Stage.SCREENED

        def neighbours(wanted: int) -> list[Fit]:
            found = [own for own in self.contenders.values() if own.fit.model.n_components == wanted]
            return [
                own.fit
                for own in sorted(found, key=lambda own: (own.structure != size.structure, own.standing))
            ]

        same = neighbours(count)
        for fit in same[: 8 if is_serious else 2]:
            yield fit.model.responsibilities(fit.run.parameters, block)
        if count not in self.growths or self.growths[count][0] is not block or stage == Stage.FINAL:
            optima = [fit.model.optimum(fit.run.parameters, block) for fit in neighbours(count - 1)[:1]]
            self.growths[count] = (
                block,
                [part for optimum in optima for part in optimum.growths(6, searcher.rng)],
            )
        yield from self.growths[count][1][: 6 if is_serious or not same else 3]
        if block.n_rows * count > _KEPT_CELLS:
            self.growths = {count: self.growths[count]}
        if is_serious:
            for fit in neighbours(count + 1)[:1]:
                yield from fit.model.optimum(fit.run.parameters, block).reductions(2)

    def _judged(self, fit: Fit, structure: str, stage: Stage) -> Contender:
        model, parameters, searcher = fit.model, fit.run.parameters, self.fitter.searcher

        def total(function: Callable[[LatentParameters, Block], float]) -> float:
            searcher.engine.progress.record(searcher.data.n_rows)
            return searcher.data.blocks.fold(partial(function, parameters), merge)

        is_plain = self.objective_is_likelihood and not np.any(
            model.emissions.log_prior(parameters.emissions)
        )
        log_likelihood = fit.run.objective if is_plain else total(model.log_likelihood)
        basis = total(model.best_joint) if self.criterion == "icl" else log_likelihood
        n_parameters = model.n_parameters(parameters)
        if stage == Stage.SCREENED and fit.run.converged and searcher.engine.stopping.tol is None:
            fit = replace(fit, run=replace(fit.run, stop=int(Stop.OUTRUN)))
        value = self._value(fit, basis, n_parameters)
        return Contender(fit, structure, log_likelihood, n_parameters, value, stage, self._unit)

    def _value(self, fit: Fit, log_likelihood: float, n_parameters: int) -> float:
        n_rows = self.fitter.searcher.data.total_weight / self._unit
        return information(self.criterion, log_likelihood / self._unit, n_parameters, n_rows)

    @property
    def _unit(self) -> float:
        """The weight that is one row's evidence."""
        return self.fitter.survey.row_weight

    def _trial(self, contender: Contender) -> Trial[TableModel]:
        fit = contender.fit
        scores: dict[str, float | str | bool] = {
            "n_components": fit.model.n_components,
            "covariance_type": contender.structure,
            self.criterion: contender.value,
            "log_likelihood": contender.log_likelihood,
            "n_parameters": contender.n_parameters,
            "converged": fit.run.converged,
            "degenerate": fit.run.is_degenerate,
        }
        return Trial(fit.model, fit.run, contender.log_likelihood, scores, fit.repairs)

    def _ranking(self) -> list[Size]:
        return sorted(self.contenders, key=lambda size: self.contenders[size].standing)

    def _most_components(self) -> float:
        survey = self.fitter.survey
        return min(survey.n_distinct, survey.data.total_weight / survey.row_weight / 3)


def refusals(chosen: Contender, contenders: Iterable[Contender]) -> tuple[str, ...]:
    """A note, if a fit that scores better has collapsed onto one column's tied values."""
    better = (own.fit for own in contenders if own.value < chosen.value - _CONTENTION)
    for fit in () if chosen.fit.run.collapsed else better:
        statistics, model = fit.run.statistics, fit.model
        flaws = model.flaws(fit.run.parameters, statistics.counts, statistics.squares)
        if (flaws.at_floor & ~flaws.too_few_rows).any() and (column := _narrowest(fit)):
            name, value = column
            return (
                f"Fits that score better were refused, as a {model.noun} collapses where {name!r} is "
                f"{value:.6g}. If that value is special, give the column a Hurdle family.",
            )
    return ()


def _narrowest(fit: Fit) -> tuple[str, float] | None:
    """The measurement in which some component is narrowest beside the others, and its mean there."""
    emissions, found = fit.model.emissions, []
    for family, own in emissions.paired(Continuous, take(fit.run.parameters, 0).emissions):
        for name, means, deviations, *_ in family.marginals(own, fit.model.n_emitting):
            k = deviations.argmin()
            shown = round(float(means[k]), -int(np.floor(np.log10(deviations[k] + 1e-300))))
            found.append((deviations[k] / (deviations.max() + 1e-300), name, shown + 0.0))
    return min(found)[1:] if found else None
