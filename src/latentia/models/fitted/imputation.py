"""A fitted imputation model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from latentia.core.archive import Document
from latentia.core.block import Block, join
from latentia.core.domains import Domain, above
from latentia.core.section import Section
from latentia.core.sources import Source
from latentia.core.statistics import merge
from latentia.core.threads import serial_blas
from latentia.core.types import MAX_COMPONENTS
from latentia.families.base import Marginal
from latentia.families.gaussian.algebra import positive_definite
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.imputation.completion import Completion
from latentia.models.imputation.coordinates import Calibration, Coordinates
from latentia.models.imputation.latent import Gaussians, LatentMixture
from latentia.models.imputation.links import Numbers
from latentia.models.imputation.relations import Relations


class Score(NamedTuple):
    """A candidate's line in `selection_`."""

    n_components: int
    n_terms: int
    loss: float


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedImputation:
    schema: Schema
    model: LatentMixture
    parameters: Gaussians
    calibration: Calibration
    relations: tuple[Relations, ...]
    evidence: np.ndarray  # (C,) how many rows' worth of each column's cells the fit saw
    digest: str | None  # Of the training cells, unless they had weights.
    criterion: str  # What the `scores` are.
    scores: tuple[Score, ...]  # The chosen one first.
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    n_jobs: int | None = None

    @property
    def n_components(self) -> int:
        return self.parameters.n_components

    @property
    def coordinates(self) -> Coordinates:
        return self.model.coordinates

    def incomplete_rows(self, source: Input) -> Block:
        """The rows that have a missing cell."""
        return join(cell_blocks(self.schema, source).collect(Block.incomplete))

    def filled(self, block: Block, rng: np.random.Generator | None = None) -> np.ndarray:
        """The block's cells with best guesses in the blanks, or with `rng`, random draws."""
        cells = solved(self.relations, block.values)
        is_blank = np.isnan(cells)
        if not len(rows := np.flatnonzero(is_blank.any(axis=0))):
            return cells
        with serial_blas():
            own = cells[:, rows]
            cells[:, rows] = self._completion.drawn(own, rng) if rng else self._completion.best_guesses(own)
            for link, column, own in zip(self.coordinates.links, cells, is_blank, strict=True):
                column[own] = link.nearest(column[own])
            for relations in self.relations:
                relations.enforce(cells, is_blank)
        return cells

    def log_likelihood(self, source: Input) -> tuple[float, float]:
        """The total for the rows' coordinates, and the rows' weight."""

        def total(block: Block) -> tuple[float, float]:
            points, weights = (
                self.coordinates.of(solved(self.relations, block.all_columns())),
                block.row_weights,
            )
            return self._completion.log_densities(
                self._completion.blocks(points, None)
            ) @ weights, weights.sum()

        with serial_blas():
            return cell_blocks(self.schema, source).fold(total, merge)

    @property
    def marginals(self) -> list[Marginal]:
        """The ends of each numeric column's observed range, as if they were two components."""
        return [
            Marginal(own.name, link.limits[:2], np.zeros(2))
            for own, link in zip(self.schema.fields, self.coordinates.links, strict=True)
            if isinstance(link, Numbers) and not own.levels
        ]

    @cached_property
    def _completion(self) -> Completion:
        return Completion(self.coordinates, self.parameters, self.n_jobs, self.calibration)

    def saved(self) -> Document:
        return {
            "columns": self.schema.saved(),
            **self.coordinates.saved(),
            "relations": [relations.saved() for relations in self.relations],
            "parameters": {name: own[0] for name, own in vars(self.parameters).items()},
            "prior": {"covariance": self.model.prior_covariance, "rows": self.model.prior_rows},
            "calibration": {"slopes": self.calibration.slopes, "offsets": self.calibration.offsets},
            "evidence": self.evidence,
            "digest": self.digest,
            "criterion": self.criterion,
            "candidates": [score._asdict() for score in self.scores],
            "diagnostics": self.diagnostics.saved(),
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        schema = Schema.restored(saved.section("columns"))
        if any(own.scale or own.point is not None or not own.family for own in schema.fields):
            raise saved.refusal("columns", "all be modelled as they are")
        coordinates, parameters = Coordinates.restored(saved, schema), saved.section("parameters")
        count, size = len(parameters.vector("weights")), coordinates.size
        if not 0 < count <= MAX_COMPONENTS:
            raise parameters.refusal("weights", f"have from 1 to {MAX_COMPONENTS:,} components")
        prior, plain = saved.section("prior"), coordinates.uncalibrated
        prior_covariance = positive_definite((1, size, size)).check(
            prior.numbers("covariance")[None], "prior.covariance"
        )
        relations = tuple(Relations.restored(own, coordinates.links) for own in saved.sections("relations"))
        if any(schema.fields[column].levels for own in relations for column in own.columns):
            raise saved.refusal("relations", "be among columns without levels")
        return cls(
            schema=schema,
            model=LatentMixture(coordinates, prior_covariance[0], prior.number("rows", 1e-300)),
            parameters=Gaussians(
                parameters.array("weights", above(0, (count,)))[None],
                parameters.array("means", Domain((count, size)))[None],
                parameters.array("covariances", positive_definite((count, size, size)))[None],
            ),
            calibration=plain._replace(
                slopes=saved.section("calibration").array("slopes", above(0, plain.slopes.shape)),
                offsets=saved.section("calibration").array("offsets", Domain(plain.offsets.shape)),
            ),
            relations=relations,
            evidence=saved.array("evidence", above(0, (len(schema.fields),))),
            digest=saved.optional("digest", str),
            criterion=saved.get("criterion", str),
            scores=tuple(
                Score(own.whole("n_components"), own.whole("n_terms"), own.number("loss"))
                for own in saved.sections("candidates")
            ),
            diagnostics=Diagnostics.restored(saved.section("diagnostics")),
        )


def cell_blocks(schema: Schema, source: Input) -> Source[Block]:
    """For one pass."""
    return source.chunks.transient(partial(schema.cut, groups=(), n_components=1))


def solved(relations: Sequence[Relations], cells: np.ndarray) -> np.ndarray:
    """A copy of the cells (C, rows), with the blanks that a relation determines."""
    cells = cells.copy()
    for own in relations:
        own.solve(cells)
    return cells
