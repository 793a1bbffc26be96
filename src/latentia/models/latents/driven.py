"""A hidden Markov model whose transitions are a logit of covariates."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from latentia.backends.numba.chains import Smoothed
from latentia.backends.numba.varying_chains import smooth_varying
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.trees import ArrayTree
from latentia.families.regression.design import Design
from latentia.families.regression.logit import Logit
from latentia.families.regression.newton import NormalEquations
from latentia.models.latents.markov import (
    ChainParameters,
    ChainStatistics,
    HiddenMarkovModel,
    sequence_bounds,
)
from latentia.models.latents.partitioned import undetermined_note

COEFFICIENTS = "transition_coefficients"


@dataclass(frozen=True, eq=False)
class DrivenChain(HiddenMarkovModel):
    """A row's covariates drive the move into it. `transmat` is only the average over the training rows."""

    design: Design = field(kw_only=True)
    precision: float = field(default=0.0, kw_only=True)

    @property
    def logit(self) -> Logit:
        allowed = self.allowed.get("transmat", np.ones((self.n_components,) * 2, bool))
        return Logit(self.design, allowed, self.precision, self.prior_counts.get("transmat", 0.0))

    def pieces(self, block: Block) -> np.ndarray:
        """Where a move lacks a covariate, the chain begins afresh."""
        bounds = sequence_bounds(block)
        pieces = block.remember(
            (self.design, "pieces"),
            lambda: np.union1d(bounds, np.flatnonzero(~self.design.is_complete(block))),
        )
        if len(pieces) > len(bounds) and not all(cells.all() for cells in self.allowed.values()):
            raise InputError(
                f"Row {block.row_numbers[np.setdiff1d(pieces, bounds)[0]]} lacks a covariate, "
                "and a chain with forbidden moves cannot begin afresh there. Fill the blank"
            )
        return pieces

    def transitions(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        return np.moveaxis(self.logit.chances(_coefficients(parameters)[0], block), -1, 0)

    def smoothed(
        self, parameters: ChainParameters, log_densities: np.ndarray, block: Block, counting: bool = False
    ) -> tuple[Smoothed, NormalEquations | None]:
        logit, coefficients = self.logit, _coefficients(parameters)
        chances = logit.chances(coefficients, block)
        found = smooth_varying(
            log_densities, parameters.startprob, chances, self.pieces(block), block.row_weights
        )
        equations = logit.equations(coefficients, block, chances, found.transitions) if counting else None
        return found._replace(transitions=found.transitions.sum(axis=-1)), equations

    def maximize_structure(
        self, statistics: ChainStatistics, previous: ChainParameters
    ) -> dict[str, np.ndarray]:
        assert statistics.logit
        coefficients = self.logit.maximize(statistics.logit, _coefficients(previous))
        return super().maximize_structure(statistics, previous) | {COEFFICIENTS: coefficients}

    def structure_log_prior(self, parameters: ChainParameters) -> np.ndarray | float:
        averages = replace(parameters, transmat=np.ones_like(parameters.transmat))  # They have no prior.
        return super().structure_log_prior(averages) + self.logit.log_prior(_coefficients(parameters))

    @property
    def structure_domains(self) -> dict[str, Domain]:
        return super().structure_domains | {COEFFICIENTS: self.design.domain((self.n_components,) * 2)}

    def non_negative(self, statistics: ChainStatistics) -> ArrayTree:
        flags = super().non_negative(replace(statistics, logit=None))
        return replace(flags, logit=NormalEquations.non_negative())  # type: ignore[type-var]

    def from_partition(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> ChainParameters:
        start = super().from_partition(block, weights, rng)
        return replace(start, transition_coefficients=self.logit.flat(start.transmat))

    def n_parameters(self, parameters: ChainParameters) -> int:
        n_moves = self.logit.n_parameters
        own = 0 if COEFFICIENTS in self.fixed else n_moves
        return super().n_parameters(parameters) - n_moves // self.design.size + own

    def remarks(
        self, parameters: ChainParameters, statistics: ChainStatistics, n_distinct: float, is_labelled: bool
    ) -> list[str]:
        remarks = super().remarks(parameters, statistics, n_distinct, is_labelled)
        if statistics.logit and COEFFICIENTS not in self.fixed:
            for state, flags in enumerate(self.logit.undetermined(statistics.logit, self.row_weight)[0]):
                remarks += undetermined_note(f"the moves from state {state}", self.design, flags)
        return remarks

    def parameters_of(self, parameters: ChainParameters, components: np.ndarray) -> ChainParameters:
        chosen = _coefficients(parameters).take(components, axis=1).take(components, axis=2)
        allowed = self.logit.allowed[np.ix_(components, components)]
        coefficients = Logit(self.design, allowed).referenced(chosen)
        return replace(super().parameters_of(parameters, components), transition_coefficients=coefficients)

    def reordered(self, statistics: ChainStatistics, order: np.ndarray) -> ChainStatistics:
        assert statistics.logit
        by_origin = NormalEquations(statistics.logit.matrix[:, order], statistics.logit.vector[:, order])
        return replace(super().reordered(statistics, order), logit=self.logit.reordered(by_origin, order))


def with_covariates(chain: HiddenMarkovModel, design: Design | None, precision: float) -> HiddenMarkovModel:
    """`precision` is that of the prior on the covariates' slopes."""
    arguments = {own.name: getattr(chain, own.name) for own in fields(chain)}
    return DrivenChain(**arguments, design=design, precision=precision) if design else chain


def _coefficients(parameters: ChainParameters) -> np.ndarray:
    assert parameters.transition_coefficients is not None
    return parameters.transition_coefficients
