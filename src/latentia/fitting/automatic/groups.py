"""Choosing the number of groups, as opposed to the number of components that describes the density best.

The best fit by BIC is taken among those whose components all stand apart. The candidates are fitted to a
sample, with a fixed seed, so neither more rows nor another seed changes the choice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import entr

from latentia.backends.dataset import Dataset
from latentia.core.errors import plural
from latentia.engine import effort as efforts
from latentia.engine.effort import Effort
from latentia.engine.state import Stop
from latentia.engine.stopping import DEFAULT_GAP
from latentia.families.capabilities import Continuous
from latentia.fitting.automatic.separation import Separation, clumps
from latentia.fitting.fit import Trial
from latentia.fitting.repair import Fit, Fitter
from latentia.fitting.screening.survey import Survey
from latentia.fitting.search.sample import Sampler, drawn
from latentia.fitting.selection import MOST_AUTOMATIC, Contender, Selection, Size, Stage, refusals
from latentia.models.emissions import Emissions
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import TableModel
from latentia.models.starts import partitions
from latentia.models.starts.partitions import Geometry

_SAMPLE, _SEQUENCE_SAMPLE = 2000, 6000  # Rows.
_PILOT_COUNT = 6  # Components of the fit that finds the rare rows for the sample.
_LEAST_GAIN = 0.02  # In log-likelihood, for each row and each nat of the shares' entropy.
_MOST_READABLE, _REALLY_SEPARATE = 10, 4.0  # More groups than that must all be this far apart.
_PATIENCE = 3
_NEARLY_ALL = 0.95
_FEWEST_ROWS = 2.9  # In a group.
_SMALL = 0.03  # Of the rows.
_CONCENTRIC, _ALONE = 1.0, 7.0  # Separations.
_ROWS_IN_CELL = 12
_MOST_MERGED = 4  # Fits whose overlapping components are merged, for more candidates.
_ROUGH, _CLOSE = (30.0, 15), (3.0, 50)  # The gap and the most steps, for a first look and for the leader.
# Without groups: how far apart segments must be, and what they must gain for each row and of the best gain.
_TELLING, _WORTH_SEGMENTS, _ENOUGH = 2.0, 0.25, 0.8


def choose_groups(
    fitter: Fitter,
    build: Callable[[int, str], TableModel],
    counts: Sequence[int] | None,
    structures: Sequence[str],
    is_likelihood: bool,
) -> list[Trial[TableModel]]:
    """The best candidate of each size, the chosen one first. Only that one is fitted to all the rows."""
    whole = Selection(fitter, build, "bic", is_likelihood)
    whole.refuse_if_too_large(counts, structures[0])
    pilot, row_weight = _on_a_sample(
        fitter, build(max(fitter.survey.largest_label + 1, 1), structures[-1]), build, structures[-1]
    )
    selection = GroupSelection(
        pilot, lambda *size: replace(build(*size), row_weight=row_weight), "bic", is_likelihood
    )
    if counts is not None and len(counts) == 1:
        structure = selection.best_structure(counts[0], structures)
        return whole.only(fitter.fit(build(counts[0], structure)), structure)
    selection.screen(counts, structures)
    while True:
        chosen, *others = selection.ranked()
        final = _on_all_rows(fitter, selection.contenders[chosen].fit, is_chosen=True)
        if final.run.rank.soundness >= 0 or not others:
            break
        selection.refuse(chosen, final)
    fits = {chosen: final} | {
        size: _on_all_rows(fitter, selection.contenders[size].fit, is_chosen=False) for size in others
    }
    trials = []
    for size, fit in fits.items():
        (trial,) = whole.only(fit, size.structure)
        trials.append(replace(trial, scores=trial.scores | {"distinct": selection.is_distinct(size)}))
    return [replace(trials[0], notes=selection.notes(chosen)), *trials[1:]]


@dataclass
class GroupSelection(Selection):
    _separations: dict[Size, tuple[Contender, Separation]] = field(default_factory=dict)
    _refused: list[Contender] = field(default_factory=list)

    def best_structure(self, n_components: int, structures: Sequence[str]) -> str:
        for structure in structures:
            self._try(Size(n_components, structure), Stage.SCREENED)
        return super()._ranking()[0].structure

    def screen(self, counts: Sequence[int] | None, structures: Sequence[str]) -> None:
        first = max(self.fitter.survey.largest_label + 1, 1)
        clumped = None if counts else self._clumps(self.build(first, structures[-1]))
        self._grow(
            counts
            or self._counts_while_promising(first, 2 * _PATIENCE if clumped is not None else MOST_AUTOMATIC),
            structures,
            counts is None,
        )
        if clumped is not None:
            for structure in structures:
                self._offer(clumped, structure)
            self._grow(self._counts_while_promising(self._ranking()[0].n_components + 1), structures, True)
        if self._is_mixture and first == 1:
            for size in [size for size in super()._ranking() if not self.is_distinct(size)][:_MOST_MERGED]:
                if len(merged := self._separation(size).merged()) > 1 and len(merged) in (
                    counts or [len(merged)]
                ):
                    self._offer(merged, size.structure)

    def _grow(self, counts: Iterable[int], structures: Sequence[str], may_drop: bool) -> None:
        for n_components in counts:
            if n_components > self._most_components() and self.contenders:
                break
            for structure in self._live(structures, n_components) if may_drop else structures:
                if (size := Size(n_components, structure)) not in self.contenders:
                    self._try(size, Stage.SCREENED)

    def _clumps(self, model: TableModel) -> np.ndarray | None:
        """Many tight clusters, which a few components cannot see: to them a grid is a flat cloud."""
        block, measured = self.fitter.survey.distinct_rows, model.emissions.having(Continuous)
        n_cells = min(block.n_rows // _ROWS_IN_CELL, MOST_AUTOMATIC)
        if not (
            measured and isinstance(model, MixtureModel) and block.labels is None and n_cells > 2 * _PATIENCE
        ):
            return None
        geometry = Geometry.of(Emissions(tuple(measured)), block)
        found = clumps(
            geometry, next(partitions.varied(geometry, n_cells, 1, self.fitter.searcher.rng, "kmeans"))
        )
        return found if len(found) > 2 * _PATIENCE and found.sum() > _NEARLY_ALL * block.n_rows else None

    def _offer(self, shares: np.ndarray, structure: str) -> None:
        """Fit from a partition, and keep that if it has groups and nothing better of its size has."""
        size, searcher = Size(len(shares), structure), self._fitter_at(Stage.SCREENED).searcher
        model, earlier = self.build(*size), self.contenders.get(size)
        had_groups = earlier is not None and self.is_distinct(size)
        run = searcher.climb(
            model, model.start(Dataset.of(self.fitter.survey.distinct_rows), [shares], searcher.rng)
        )
        if run.rank.soundness < 0:
            return
        self.contenders[size] = offered = self._judged(Fit(model, run), structure, Stage.SCREENED)
        if earlier and (not self.is_distinct(size) or (had_groups and earlier.standing <= offered.standing)):
            self.contenders[size] = earlier

    def refuse(self, size: Size, collapsed: Fit) -> None:
        """For a leader that collapses on its way to the top."""
        self._refused.append(replace(self.contenders.pop(size), fit=collapsed))

    def ranked(self) -> list[Size]:
        """The best of each number of components, the leader first."""
        while self.contenders[leader := self._ranking()[0]].stage < Stage.FINAL:
            self._settle(leader)
        ranking = self._ranking()
        by_count = {size.n_components: size for size in ranking[::-1]}
        return sorted(by_count.values(), key=ranking.index)

    def _settle(self, size: Size) -> None:
        """Take a leader to its optimum, and seek a better one. That must not cost it its groups."""
        fit = self.contenders[size].fit
        run = self._fitter_at(Stage.FINAL).searcher.climb(fit.model, fit.run.parameters)
        self.contenders[size] = settled = self._judged(replace(fit, run=run), size.structure, Stage.FINAL)
        if size.n_components > 1 and self._ranking()[0] == size:
            was_distinct = self.is_distinct(size)
            self._try(size, Stage.FINAL)
            if was_distinct and not self.is_distinct(size):
                self.contenders[size] = settled

    def is_distinct(self, size: Size) -> bool:
        separation, fit = self._separation(size), self.contenders[size].fit
        if size.n_components > 1 and (separation.sizes < _FEWEST_ROWS * fit.model.row_weight).any():
            return False
        return separation.is_distinct if self._is_mixture else separation.is_unconfused

    def notes(self, chosen: Size) -> tuple[str, ...]:
        best, noun = super()._ranking()[0], self.contenders[chosen].fit.model.noun
        notes = refusals(self.contenders[chosen], [*self.contenders.values(), *self._refused])
        if chosen.n_components > 1 and not self.is_distinct(chosen):
            return (
                "No groups stand apart. These segments cut a continuum, so their borders are a convention.",
                *notes,
            )
        if chosen.n_components > 1:
            return notes
        if best.n_components == 1:
            return "No groups were found: the rows are one population.", *notes
        better = f"{plural(best.n_components, noun)} describe its shape better, but overlap"
        return f'No groups were found: the rows are one population. {better} (criterion="bic").', *notes

    # The rule

    def _ranking(self) -> list[Size]:
        ranking = super()._ranking()
        first = self._groups(ranking) or ranking[0]
        if self._is_mixture and self._largest_share(first) > _NEARLY_ALL:
            first = self._segments(ranking, self.contenders[first].value) or first
        return [first, *(size for size in ranking if size != first)]

    def _groups(self, ranking: list[Size]) -> Size | None:
        for size in self._undominated(ranking):
            is_readable = size.n_components <= _MOST_READABLE
            if (
                self.is_distinct(size)
                and (is_readable or self._separation(size).least >= _REALLY_SEPARATE)
                and not self._is_heavy_tail(size, ranking)
            ):
                return size
        return None

    def _is_heavy_tail(self, size: Size, ranking: list[Size]) -> bool:
        """Whether a small group is better explained by a wide component around another."""
        separation = self._separation(size)
        if (
            not self._is_mixture
            or separation.sizes.min() > _SMALL * self._n_rows
            or separation.least > _ALONE
        ):
            return False
        better = (
            other for other in ranking[: ranking.index(size)] if other.n_components == size.n_components
        )
        return any(self._separation(other).least < _CONCENTRIC for other in better)

    def _segments(self, ranking: list[Size], to_beat: float) -> Size | None:
        """For one large group whose columns are strongly related: the fewest that catch most of that."""
        gains = {size: (to_beat - self.contenders[size].value) / 2 for size in self._undominated(ranking)}
        gains = {
            size: gain
            for size, gain in gains.items()
            if gain > _WORTH_SEGMENTS * self._n_rows
            and size.n_components <= _MOST_READABLE
            and self._separation(size).least >= _TELLING
        }
        enough = [size for size, gain in gains.items() if gain >= _ENOUGH * max(gains.values())]
        return min(enough, key=lambda size: size.n_components, default=None)

    def _undominated(self, ranking: list[Size]) -> Iterator[Size]:
        """Those that no fit with fewer components beats. A collapsed one is never a choice."""
        fewest = np.inf
        for size in ranking:
            fit = self.contenders[size].fit
            if fit.model.n_components == size.n_components <= fewest and not fit.run.collapsed:
                fewest = size.n_components
                yield size

    def _value(self, fit: Fit, log_likelihood: float, n_parameters: int) -> float:
        """BIC, and a least gain that does not fade with the number of rows."""
        counts, squares = fit.run.statistics.counts[0], fit.run.statistics.squares[0]
        # Rare rows are in the sample at a lower weight, and their parameters cost as much less.
        weight = np.fmin(squares / np.maximum(counts, 1e-300), 1).clip(fit.model.row_weight, 1).mean()
        entropy = entr(counts.reshape(fit.model.n_components, -1).sum(axis=1) / counts.sum()).sum()
        cost = n_parameters * weight * np.log(self._n_rows) + 2 * _LEAST_GAIN * self._n_rows * entropy
        return float(cost - 2 * log_likelihood)

    # Which candidates are tried

    def _counts_while_promising(self, first: int, most: int = MOST_AUTOMATIC) -> Iterator[int]:
        last_distinct = first - 1
        for count in range(first, most + 1):
            if count > max(last_distinct + _PATIENCE, 2 * _PATIENCE):
                return
            yield count
            sizes = self._undominated(super()._ranking())
            if any(self.is_distinct(size) for size in sizes if size.n_components == count):
                last_distinct = count

    def _live(self, structures: Sequence[str], n_components: int) -> list[str]:
        """Those that have lately gained from another component. Past a readable number, the best two."""
        best: dict[str, int] = {}
        for size in super()._ranking():
            best.setdefault(size.structure, size.n_components)
        live = [name for name, count in best.items() if n_components <= count + _PATIENCE]
        return live[: 2 if n_components > _MOST_READABLE else None] if best else list(structures)

    def _effort(self, size: Size, model: TableModel, stage: Stage, has_suggestions: bool) -> Effort | None:
        """No race is cut short, since a fit that is behind on likelihood may be the one that stands apart."""
        return efforts.FOR_GROUPS if stage == Stage.SCREENED else efforts.FOR_LEADING_GROUPS

    def _fitter_at(self, stage: Stage) -> Fitter:
        return self.fitter.within(*(_ROUGH if stage == Stage.SCREENED else _CLOSE))

    def _separation(self, size: Size) -> Separation:
        contender = self.contenders[size]
        if size not in self._separations or self._separations[size][0] is not contender:
            model, block = contender.fit.model, self.fitter.survey.distinct_rows
            shares = model.responsibilities(contender.fit.run.parameters, block)
            self._separations[size] = (
                contender,
                Separation(model.geometry(block).points, shares, block.row_weights),
            )
        return self._separations[size][1]

    def _largest_share(self, size: Size) -> float:
        return float(self.contenders[size].fit.run.statistics.counts.max() / self._n_rows)

    @property
    def _n_rows(self) -> float:
        return self.fitter.survey.data.total_weight

    @property
    def _is_mixture(self) -> bool:
        return isinstance(next(iter(self.contenders.values())).fit.model, MixtureModel)


def _on_a_sample(
    fitter: Fitter, smallest: TableModel, build: Callable[[int, str], TableModel], structure: str
) -> tuple[Fitter, float]:
    """A fitter of rows whose usual weight is 1, and the weight of the lightest."""
    searcher, survey, rng = fitter.searcher, fitter.survey, np.random.default_rng(0)
    block, size = survey.distinct_rows, _SAMPLE if isinstance(smallest, MixtureModel) else _SEQUENCE_SAMPLE
    is_whole = survey.is_complete and block.n_rows <= 1.5 * size
    engine, n_jobs = replace(searcher.engine, checkpoint=None), searcher.sampler.n_jobs
    if is_whole and survey.row_weight == 1 and searcher.placed is searcher.data:
        return replace(
            fitter, searcher=replace(searcher, sampler=Sampler(survey, rng, n_jobs), engine=engine)
        ), 1.0
    usual = survey.row_weight
    if not is_whole:
        pilot = build(max(_PILOT_COUNT, smallest.n_components), structure)
        block = drawn(survey, pilot, size, engine, rng, seek_small=True)
        usual = survey.data.total_weight / min(size, survey.data.n_rows)
    block = replace(block, weights=block.row_weights / usual)
    data = Dataset.of(block, n_jobs=n_jobs)
    sampler = Sampler(Survey(data, block, True, survey.largest_label, True), rng, n_jobs)
    sampled = replace(searcher, sampler=sampler, engine=engine, data=data, placed=data)
    return replace(fitter, searcher=sampled), survey.row_weight / usual


def _on_all_rows(fitter: Fitter, fit: Fit, is_chosen: bool) -> Fit:
    """The others only get their likelihood, for one pass."""
    model = replace(fit.model, row_weight=fitter.survey.row_weight)
    if is_chosen:
        return Fit(model, fitter.searcher.climb(model, fit.run.parameters), fit.repairs)
    run = fitter.within(DEFAULT_GAP, 0).searcher.climb(model, fit.run.parameters)
    return Fit(model, replace(run, stop=int(Stop.OUTRUN)), fit.repairs)
