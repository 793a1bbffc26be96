"""Choosing the number of groups, as opposed to the number of components that describes the density best.

The best fit by BIC is taken among those whose components all stand apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
from scipy.special import entr

from latentia.backends.dataset import Dataset
from latentia.core.errors import plural
from latentia.engine import effort as efforts
from latentia.engine.effort import Effort
from latentia.families.capabilities import Continuous
from latentia.fitting.automatic.lines import are_distinct_lines
from latentia.fitting.automatic.separation import Separation, clumps, is_persistent
from latentia.fitting.repair import Fit, Fitter
from latentia.fitting.selection import MOST_AUTOMATIC, Contender, Selection, Size, Stage, refusals
from latentia.inputs.conditioning import Conditions
from latentia.models.emissions import Emissions
from latentia.models.latents.markov import ChainStatistics
from latentia.models.latents.partitioned import TableModel
from latentia.models.starts import partitions
from latentia.models.starts.partitions import Geometry

# The search
_PATIENCE = 3  # Components past the last fit that had groups.
_ROWS_IN_CELL = 12  # Of the partition whose clumps are a candidate.
_MOST_MERGED = 4  # Fits whose overlapping components are merged, for more candidates.
_ROUGH, _CLOSE = (30.0, 15), (3.0, 50)  # The gap and the most steps, for a first look and for the leader.

# Groups. Separations are in standard deviations, and gains in log-likelihood for each row.
_LEAST_GAIN = 0.02  # For each nat of the shares' entropy.
_LEAST_PART = 0.2  # Of the gain of the best fit with as many components.
_FEWEST_ROWS, _SMALL = 2.9, 0.03  # In any group, and the share below which it may be a tail.
_MOST_READABLE, _REALLY_SEPARATE = 10, 4.0  # More groups than that must all be this far apart.
_CONCENTRIC, _ALONE = 1.0, 7.0  # Separations below which two share a centre, and above which none is doubted.
_CLEARER = 1.0
_CONFUSED_GROUPS, _LAST_CLASS = 1.5, 0.1  # Against what states may share; and its least part of all the gain.

# Segments, where one group has nearly all the rows
_NEARLY_ALL, _LARGEST_SEGMENT = 0.95, 0.9
_FEWEST_IN_SEGMENT = 10
_WORTH_SEGMENTS, _ENOUGH = 0.25, 0.8  # Their least gain, and their least part of the best one.
_TELLING, _BARELY_TELLING = 2.0, 1.5  # Their least separation, and that where they gain over 1.


@dataclass
class GroupSelection(Selection):
    conditions: Conditions = field(default_factory=Conditions)
    _separations: dict[Size, tuple[Contender, Separation]] = field(default_factory=dict)
    _refused: list[Contender] = field(default_factory=list)

    def best_of_size(self, n_components: int, structures: Sequence[str]) -> Size:
        for structure in structures:
            self._try(Size(n_components, structure), Stage.SCREENED)
        return super()._ranking()[0]

    def screen(self, counts: Sequence[int] | None, structures: Sequence[str]) -> None:
        first = max(self.fitter.survey.largest_label + 1, 1)
        clumped = None if counts else self._clumps(self.build(first, structures[-1]))
        most = MOST_AUTOMATIC if clumped is None else 2 * _PATIENCE
        self._grow(counts or self._counts_while_promising(first, most), structures, counts is None)
        if clumped is not None:
            for structure in structures:
                self._offer(clumped, structure)
            self._grow(self._counts_while_promising(self._ranking()[0].n_components + 1), structures, True)
        if self.conditions.is_regression and first == 1:
            self._reduce()
        if self._has_clouds and first == 1:
            for size in [size for size in super()._ranking() if not self.is_distinct(size)][:_MOST_MERGED]:
                merged = self._separation(size).merged()
                if len(merged) > 1 and (counts is None or len(merged) in counts):
                    self._offer(merged, size.structure)

    def _reduce(self) -> None:
        """A fit with a line to spare may have found what the one of the right size missed."""
        block = self.fitter.survey.distinct_rows
        for size in sorted(self.contenders, reverse=True):
            own, smaller = (
                self.contenders[size],
                self.contenders.get(size._replace(n_components=size.n_components - 1)),
            )
            if smaller and own.value < smaller.value and not self.is_distinct(size) and not own.fit.repairs:
                for shares in own.fit.model.optimum(own.fit.run.parameters, block).reductions(2):
                    self._offer(shares, size.structure)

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
        if not (measured and self._are_clouds(model) and block.labels is None and n_cells > 2 * _PATIENCE):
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
        while size := self._unsettled():
            self._settle(size)
        ranking = self._ranking()
        by_count = {size.n_components: size for size in ranking[::-1]}
        return sorted(by_count.values(), key=ranking.index)

    def _unsettled(self) -> Size | None:
        """The leader. Where that is one state, also two, which part slowly if they differ only in spread."""
        leader, best = self._ranking()[0], super()._ranking()
        sizes = [leader]
        if leader.n_components == 1 and not self._has_clouds:
            sizes += [size for size in best[: best.index(leader)] if size.n_components == 2][:1]
        return next((size for size in sizes if self.contenders[size].stage < Stage.FINAL), None)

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
        if self._has_clouds:
            return separation.is_distinct
        block = self.fitter.survey.distinct_rows
        if block.bounds is None:
            return are_distinct_lines(fit.model, fit.run.parameters, block, separation)
        given, statistics = self.conditions, fit.run.statistics
        if size.n_components == 1:
            return True
        if not isinstance(statistics, ChainStatistics):
            has_members = statistics.members.min() >= _FEWEST_ROWS * fit.model.row_weight
            return bool(has_members and np.triu(separation.confusion, 1).max() <= _CONFUSED_GROUPS)
        # Brief states in long tails, or in what an autoregression leaves, are only outliers or jumps.
        if (given.lags or given.changes or given.has_long_tails) and not given.covariates:
            # Calm and volatile spells shade into each other, so a first split of changes need only last.
            is_clear = separation.is_unconfused or (bool(given.changes) and size.n_components == 2)
            return is_clear and is_persistent(statistics.transitions[0])
        return separation.is_unconfused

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
        if self._has_clouds and self._largest_share(first) > _NEARLY_ALL:
            first = self._segments(ranking, self.contenders[first].value) or first
        return [first, *(size for size in ranking if size != first)]

    def _groups(self, ranking: list[Size]) -> Size | None:
        """The best that has groups. If they barely stand apart, as many that clearly do are better."""
        found = (size for size in self._undominated(ranking) if self._has_groups(size, ranking))
        if (best := next(found, None)) is None or (least := self._separation(best).least) >= _REALLY_SEPARATE:
            return best
        rivals = takewhile(lambda size: self._has_clouds and size.n_components == best.n_components, found)
        return next((size for size in rivals if self._separation(size).least > least + _CLEARER), best)

    def _has_groups(self, size: Size, ranking: list[Size]) -> bool:
        if self.conditions.covariates and size.n_components == 2:  # With one, they have nothing to explain.
            return True
        if self.conditions.is_grouped and self._only_refines(size):
            return False
        return (
            self.is_distinct(size)
            and (size.n_components <= _MOST_READABLE or self._separation(size).least >= _REALLY_SEPARATE)
            and not self._is_artefact(size, ranking)
        )

    def _only_refines(self, size: Size) -> bool:
        """Whether its last class adds little. Long groups can be told apart however finely they are cut."""
        best = [
            min(
                (own.value for other, own in self.contenders.items() if other.n_components == count),
                default=np.nan,
            )
            for count in (1, size.n_components - 1)
        ]
        value = self.contenders[size].value
        return best[1] - value < _LAST_CLASS * (best[0] - value) and not self._separation(size).is_distinct

    def _is_artefact(self, size: Size, ranking: list[Size]) -> bool:
        """Whether it stands apart only by a structure that misfits, as better fits of its size show."""
        separation, earlier = self._separation(size), ranking[: ranking.index(size)]
        better = [other for other in earlier if other.n_components == size.n_components]
        if not (self._has_clouds and better) or separation.least > _ALONE:
            return False
        value = self.contenders[size].value
        alone = min(
            (own.value for other, own in self.contenders.items() if other.n_components == 1), default=np.inf
        )
        if alone - value < _LEAST_PART * (alone - self.contenders[better[0]].value):
            return True
        # A small group may be a heavy tail, which a wide component around another explains.
        is_small = separation.sizes.min() < _SMALL * self._n_rows
        return is_small and any(self._separation(other).least < _CONCENTRIC for other in better)

    def _segments(self, ranking: list[Size], to_beat: float) -> Size | None:
        """For one large group whose columns are strongly related: the fewest that catch most of that."""
        gains = {size: (to_beat - self.contenders[size].value) / 2 for size in self._undominated(ranking)}
        gains = {
            size: gain
            for size, gain in gains.items()
            if gain > _WORTH_SEGMENTS * self._n_rows
            and size.n_components <= _MOST_READABLE
            and self._largest_share(size) < _LARGEST_SEGMENT
            and self._separation(size).sizes.min() >= _FEWEST_IN_SEGMENT
            and self._separation(size).least >= (_TELLING if gain < self._n_rows else _BARELY_TELLING)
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
        """Those that may yet win, the best first. Past a readable number, two of them."""
        best: dict[str, int] = {}
        for size in super()._ranking():
            best.setdefault(size.structure, size.n_components)
        live = [
            name
            for name, count in best.items()
            if n_components <= count + _PATIENCE and not self._is_left_behind(name, n_components - 1)
        ]
        return live[: 2 if n_components > _MOST_READABLE else None] if best else list(structures)

    def _is_left_behind(self, structure: str, latest: int) -> bool:
        """Whether, at its recent pace, it would stay far from the fits that have fewer components."""
        values = {size: own.value for size, own in self.contenders.items() if not own.fit.run.collapsed}
        own = [
            value
            for size, value in sorted(values.items())
            if size.structure == structure and size.n_components <= latest
        ]
        if len(own) < 3:
            return False
        leading = min(value for size, value in values.items() if size.n_components <= latest)
        return min(own) - _PATIENCE * (own[-3] - min(own)) / 2 > leading + 2 * _LEAST_GAIN * self._n_rows

    def _effort(self, size: Size, model: TableModel, stage: Stage, has_suggestions: bool) -> Effort | None:
        """No race is cut short, since a fit that is behind on likelihood may be the one that stands apart."""
        if stage > Stage.SCREENED:
            return efforts.FOR_LEADING_GROUPS
        are_lines = model.emissions.line_size and self.fitter.survey.pool.bounds is None
        return efforts.FOR_LINES if are_lines else efforts.FOR_GROUPS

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
    def _has_clouds(self) -> bool:
        return self._are_clouds(next(iter(self.contenders.values())).fit.model)

    def _are_clouds(self, model: TableModel) -> bool:
        """States, lines and the classes of groups may differ where their single rows overlap."""
        is_plain = self.fitter.survey.pool.bounds is None and not model.emissions.line_size
        return is_plain or self.conditions.stand_apart
