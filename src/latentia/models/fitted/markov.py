"""A fitted hidden Markov model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import non_negative
from latentia.core.errors import InputError, plural
from latentia.core.section import Section
from latentia.core.threads import serial_blas
from latentia.families.columns import Role
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.emissions import ByFamily
from latentia.models.fitted.simulation import simulated
from latentia.models.fitted.table import FittedTableModel
from latentia.models.latents.driven import DrivenChain, with_covariates
from latentia.models.latents.markov import (
    ChainParameters,
    ChainStatistics,
    HiddenMarkovModel,
    chain_domains,
    sequence_bounds,
    stationary_distribution,
)
from latentia.models.latents.partitioned import Common, PartitionModel


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedChain(FittedTableModel[ChainParameters, ChainStatistics]):
    model: HiddenMarkovModel
    occupancy: np.ndarray | None = None  # The training rows in each of the emissions' components.

    def _saved_structure(self) -> Document:
        model = self.model
        saved: Document = {
            "n_mix": model.n_mix,
            "prior_counts": model.prior_counts,
            "allowed": model.allowed,
            "occupancy": self.occupancy,
        }
        return saved | {"slope_precision": model.precision} if isinstance(model, DrivenChain) else saved

    @classmethod
    def _restored_structure(
        cls, saved: Section, common: Common, emissions: ByFamily, schema: Schema
    ) -> tuple[HiddenMarkovModel, ChainParameters]:
        n_mix, priors, allowed = (
            saved.whole("n_mix", 1),
            saved.section("prior_counts"),
            saved.section("allowed"),
        )
        shapes = {name: domain.shape for name, domain in chain_domains(common["n_components"], n_mix).items()}
        model = HiddenMarkovModel(
            n_mix=n_mix,
            prior_counts={name: priors.array(name, non_negative(shapes[name])) for name in priors.entries},
            allowed={name: allowed.flags(name, shapes[name]) for name in allowed.entries},
            **common,
        )
        if schema.covariates:
            model = with_covariates(model, schema.covariates, saved.number("slope_precision", 0))
        chain = {name: saved.section("parameters").numbers(name)[None] for name in model.structure_domains}
        return model, ChainParameters(**chain, emissions=emissions)

    @classmethod
    def restored(cls, saved: Section) -> Self:
        fitted, structure = super().restored(saved), saved.section("structure")
        if not structure.has("occupancy"):
            return fitted
        return replace(
            fitted, occupancy=structure.array("occupancy", non_negative((fitted.model.n_emitting,)))
        )

    def with_parameters(
        self, model: PartitionModel[ChainParameters, ChainStatistics], parameters: ChainParameters
    ) -> Self:
        edited = super().with_parameters(model, parameters)
        return edited if model is self.model else replace(edited, occupancy=None)

    def with_statistics(self, statistics: ChainStatistics) -> Self:
        return replace(super().with_statistics(statistics), occupancy=statistics.counts[0])

    @property
    def shares(self) -> np.ndarray:
        if self.occupancy is None:
            return stationary_distribution(self.parameters)
        counts = self.occupancy.reshape(self.n_components, -1).sum(axis=1)
        return counts / counts.sum()

    @property
    def dwell_times(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return 1 / (1 - np.diagonal(self.parameters.transmat[0]))

    def chances(self, block: Block) -> np.ndarray:
        return self.model.transitions(self.parameters, block).diagonal(axis1=-2, axis2=-1).T

    def as_modelled(self, block: Block) -> Block:
        """The rows that a sequence is only conditional on become a sequence of their own."""
        if not self.schema.is_conditional:
            return block
        is_usable = ~self.schema.unusable(block)
        firsts = np.flatnonzero(is_usable[1:] & ~is_usable[:-1]) + 1
        modelled = self.schema.slots(Role.MODELLED, Role.POINT)
        return replace(block.blanked(modelled, ~is_usable), bounds=np.union1d(sequence_bounds(block), firsts))

    def path(self, block: Block) -> np.ndarray:
        """The most probable states (Viterbi)."""
        return self._with_leading_rows(self.model.decode(self.parameters, self.as_modelled(block))[0], block)

    def smoothed(self, block: Block) -> np.ndarray:
        """(rows, K)"""
        return self._with_leading_rows(
            self.model.responsibilities(self.parameters, self.as_modelled(block)).T, block
        )

    def filtered(self, block: Block, previous: np.ndarray | None = None) -> np.ndarray:
        """(rows, K): each state's probability given the rows so far, and `previous`, that one step before."""
        if previous is not None and self.schema.n_leading >= block.n_rows:
            raise InputError(
                f"This model is conditional on {plural(self.schema.n_leading, 'earlier row')}. "
                "Pass as many of the last rows again, before the new ones"
            )
        return np.exp(self.model.forward(self.parameters, self.as_modelled(block), previous)[0])

    def predict(self, source: Input) -> np.ndarray:
        return self.per_row(source, self.path, (), np.int64)

    def predict_proba(self, source: Input) -> np.ndarray:
        return self.per_row(source, self.smoothed, (self.n_components,), float)

    def filter(self, source: Input, previous: np.ndarray | None = None) -> np.ndarray:
        return self.per_row(source, partial(self.filtered, previous=previous), (self.n_components,), float)

    def score_samples(self, source: Input) -> np.ndarray:
        return self.per_row(source, self._row_scores, (), float)

    def score_sequences(self, source: Input) -> np.ndarray:
        """Each one's log-likelihood."""
        with serial_blas():
            parts = self.blocks(source).collect(
                lambda block: np.add.reduceat(self._row_scores(block), sequence_bounds(block)[:-1])
            )
        return np.concatenate(parts)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        given = Block(self.typical_rows(n_rows), bounds=np.array([0, n_rows]))
        return simulated(self, given, self.parameters.startprob, rng)

    def _with_leading_rows(self, by_row: np.ndarray, block: Block) -> np.ndarray:
        """The rows that a sequence is only conditional on get the answer of the first that is modelled."""
        if not self.schema.is_conditional:
            return by_row
        bounds = sequence_bounds(block)
        firsts = np.minimum(
            bounds[:-1] + np.add.reduceat(self.schema.unusable(block), bounds[:-1], dtype=int), bounds[1:] - 1
        )
        return by_row[np.maximum(np.arange(block.n_rows), np.repeat(firsts, np.diff(bounds)))]

    def _row_scores(self, block: Block) -> np.ndarray:
        block = self.as_modelled(block)
        return self.model.forward(self.parameters, block)[1] + self.model.emissions.log_base(block)

    def _assignment(self, block: Block) -> np.ndarray:
        path = self.path(block)
        return np.array(
            [path, self.smoothed(block)[np.arange(block.n_rows), path], self._row_scores(block)]
        ).T
