"""Choosing the number of components and the covariance structure.

Every candidate first gets a short fit, started from its neighbours' optima. Those that might win then
get the full search.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.engine.state import Stop
from latentia.fitting.fitter import Fit, Fitter
from latentia.models.latent import LatentModel
from latentia.sources.base import Dataset

CRITERIA = ("bic", "aic", "icl")
MAX_COMPONENTS = 5_000
_ALWAYS_TRIED = 9
_PATIENCE = 3  # "auto" stops this many components past the best.
_MOST_AUTOMATIC = 200
_SCREENING_GAP = 10.0
_CONTENTION = 12.0  # A short fit may be this far behind on the criterion and still win.
_MOST_CONTENDERS = 6

Key = tuple[int, str]


@dataclass(frozen=True)
class Candidate:
    fit: Fit
    covariance_type: str
    log_likelihood: float
    n_parameters: int
    value: float  # Of the criterion.
    is_final: bool

    @property
    def standing(self) -> tuple[float, float]:
        """Lower is better. A degenerate fit pays its penalty here too."""
        run = self.fit.run
        return -run.rank[0], self.value + 2 * (run.objective - run.score)


def information(criterion: str, log_likelihood: float, n_parameters: int, total_weight: float) -> float:
    """For ICL, `log_likelihood` is that of the rows with their most probable components."""
    return float(-2 * log_likelihood + n_parameters * (2 if criterion == "aic" else np.log(total_weight)))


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

    def choose(self, counts: Sequence[int] | None, structures: Sequence[str]) -> list[Candidate]:
        """All the candidates, the best first. `counts` of None goes on while the criterion improves."""
        if counts is not None and len(counts) == len(structures) == 1:
            return [self.judged(self.fitter.fit(self.build(counts[0], structures[0])), structures[0], True)]
        exact = self.fitter.engine
        self.fitter.engine = exact.within(_SCREENING_GAP)
        tried = counts or self._counts_while_improving()
        for n_components in tried:
            if n_components > self._most_components() and self.candidates:
                break
            for structure in structures:
                self._try((n_components, structure), final=False)
        self.fitter.engine = exact
        self._settle(everyone=len(structures) == 1 and len(self.candidates) <= 12 and self._is_small)
        return sorted(self.candidates.values(), key=lambda candidate: candidate.standing)

    def _counts_while_improving(self) -> Iterator[int]:
        for n_components in count(max(self.fitter.survey.largest_label + 1, 1)):
            if n_components > _MOST_AUTOMATIC:
                return
            if (
                n_components > _ALWAYS_TRIED
                and self.candidates
                and n_components > self._best()[0] + _PATIENCE
            ):
                return
            yield n_components

    def _settle(self, everyone: bool) -> None:
        """Search fully whatever might still win."""
        for _ in range(len(self.candidates) if everyone else 3 * _MOST_CONTENDERS):
            ranking = sorted(self.candidates, key=lambda key: self.candidates[key].standing)
            best = self.candidates[ranking[0]].standing[1]
            waiting = [
                key
                for key in (ranking if everyone else ranking[:_MOST_CONTENDERS])
                if not self.candidates[key].is_final and (everyone or self._might_win(key, ranking[0], best))
            ]
            if not waiting:
                return
            self._try(waiting[0], final=True)

    def _might_win(self, key: Key, leader: Key, best: float) -> bool:
        # One component fewer than the leader may be enough, if the short fit wasted one.
        return self.candidates[key].value < best + _CONTENTION or key == (leader[0] - 1, leader[1])

    def _try(self, key: Key, final: bool) -> None:
        model = self.build(*key)
        fit = self.fitter.fit(model, self._leads(key, model, final), thorough=final)
        candidate, earlier = self.judged(fit, key[1], final), self.candidates.get(key)
        if earlier and earlier.standing < (candidate.standing[0], candidate.standing[1] - 0.01):
            candidate = self.judged(
                self.fitter.resume(earlier.fit.model, earlier.fit.run.parameters), key[1], True
            )
            candidate = replace(candidate, fit=replace(candidate.fit, notes=earlier.fit.notes))
        self.candidates[key] = candidate

    def _leads(self, key: Key, model: LatentModel, final: bool) -> Iterator[np.ndarray]:
        """Partitions from the fits with as many components, one fewer, and one more."""
        if self.fitter.n_init != "auto":
            return
        n_components, block, rng = key[0], self.fitter.sample(model).whole, self.fitter.rng
        assert block is not None

        def neighbours(wanted: int) -> list[Fit]:
            found = [
                (other[1] != key[1], c.standing, c.fit)
                for other, c in self.candidates.items()
                if c.fit.model.n_components == wanted
            ]
            return [fit for *_, fit in sorted(found, key=lambda entry: entry[:2])]

        same = neighbours(n_components)
        for fit in same[: 8 if final else 2]:
            yield fit.model.responsibilities(fit.run.parameters, block)
        if final or not same:
            for fit in neighbours(n_components - 1)[:1]:
                yield from fit.model.optimum(fit.run.parameters, block).growths(6, rng)
        if final:
            for fit in neighbours(n_components + 1)[:1]:
                yield from fit.model.optimum(fit.run.parameters, block).reductions(2)

    def judged(self, fit: Fit, structure: str, final: bool) -> Candidate:
        model, data = fit.model, self.fitter.data
        plain = self.objective_is_likelihood and not np.any(
            model.emissions.log_prior(fit.run.parameters.emissions)
        )
        log_likelihood = fit.run.objective if plain else total(model.log_likelihood, fit, data)
        basis = total(model.best_joint, fit, data) if self.criterion == "icl" else log_likelihood
        self.fitter.engine.progress.record(data.n_rows * ((not plain) + (self.criterion == "icl")))
        n_parameters = model.n_parameters(fit.run.parameters)
        if not final and fit.run.converged and self.fitter.engine.stopping.tol is None:
            fit = replace(fit, run=replace(fit.run, stop=int(Stop.OUTRUN)))
        return Candidate(
            fit,
            structure,
            log_likelihood,
            n_parameters,
            information(self.criterion, basis, n_parameters, data.total_weight),
            final,
        )

    def _best(self) -> Key:
        return min(self.candidates, key=lambda key: self.candidates[key].standing)

    def _most_components(self) -> float:
        return min(self.fitter.n_distinct, self.fitter.survey.data.total_weight / self.fitter.row_weight / 3)

    @property
    def _is_small(self) -> bool:
        return self.fitter.data.n_rows * len(self.fitter.data.missing) <= 20_000


def component_counts(n_components: object) -> list[int] | None:
    """None for "auto"."""
    if isinstance(n_components, str) and n_components == "auto":
        return None
    listed = n_components if isinstance(n_components, range | list | tuple | np.ndarray) else [n_components]
    if not 0 < len(listed) <= MAX_COMPONENTS or not all(
        isinstance(k, int | np.integer) and 1 <= k <= MAX_COMPONENTS for k in listed
    ):
        raise InputError(
            f'n_components must be "auto", a whole number from 1 to {MAX_COMPONENTS:,} or a range of them, not {n_components!r}'
        )
    return sorted({int(k) for k in listed})
