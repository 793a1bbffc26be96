"""The two models that an `Imputer` may hold: its own, or a mixture of the families that the user named."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self, TypeAlias

import numpy as np

from latentia.core.archive import Document
from latentia.core.arguments import decoded, encoded
from latentia.core.block import Block
from latentia.core.errors import FitWarning, InputError, plural
from latentia.core.section import Section
from latentia.core.trees import concatenate, take
from latentia.core.types import Seed
from latentia.engine import settings
from latentia.estimators import findings
from latentia.estimators.mixture import Mixture, MixtureEstimator
from latentia.estimators.summary import Findings, TextTable
from latentia.fitting.imputation.selection import HELD_OUT
from latentia.fitting.imputation.training import digest_of, training_cells
from latentia.fitting.imputation.uncertainty import drawn_models
from latentia.fitting.options import Options
from latentia.fitting.replicates import replicates
from latentia.inputs.opening import Input
from latentia.models.fitted.imputation import FittedImputation
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.mixture import MixtureParameters

_FEWEST_SIGNS = 20  # Positive cells, for a negative fill to be worth a warning.
_SHARED = ("n_components_", "n_parameters_", "n_features_in_", "feature_names_in_", "families_", "left_out_")


@dataclass(eq=False)
class LinkedFiller:
    model: FittedImputation
    rng: np.random.Generator  # What draws without a seed go on from.

    def attributes(self) -> dict[str, object]:
        model, schema = self.model, self.model.schema
        rows = [
            {"n_components": own.n_components, "n_terms": own.n_terms, model.criterion: own.loss}
            for own in model.scores
        ]
        return {
            "n_components_": model.n_components,
            "n_terms_": len(model.coordinates.terms),
            "n_parameters_": model.parameters.n_parameters,
            "n_features_in_": len(schema.names),
            "families_": {own.name: own.family for own in schema.fields},
            "left_out_": dict(schema.left_out),
            "selection_": sorted(rows, key=lambda row: (row["n_components"], row["n_terms"])),
        } | ({"feature_names_in_": np.array(schema.names, object)} if schema.library else {})

    def generator(self, random_state: Seed) -> np.random.Generator:
        return self.rng if random_state is None else settings.generator_from(random_state)

    def drawn_models(
        self, source: Input, block: Block, count: int, options: Options, rng: np.random.Generator
    ) -> Iterator[FittedImputation]:
        """For the `block` of the source's incomplete rows."""
        return islice(
            drawn_models(self.model, source, np.isnan(block.values).any(axis=1), options, rng), count
        )

    def check_fills(self, name: str, cells: np.ndarray, fills: np.ndarray) -> None:
        """They are always possible values."""

    def findings(self) -> Findings:
        model, names = self.model, [own.name for own in self.model.schema.fields]
        headline = (
            f"Imputer: every column related to every other, in {plural(model.n_components, 'component')}"
        )
        tables = [findings.column_table(model.schema)]
        relations = [["exact", text] for own in model.relations for text in own.descriptions(names)]
        relations += [["curved", text] for text in model.coordinates.descriptions(names)]
        if relations:
            tables.append(TextTable("Relations beyond straight lines", ["kind", "relation"], relations))
        if len(model.scores) > 1:
            tables.append(_candidate_table(model))
        return Findings(headline, [findings.ending(model.diagnostics)], tables, model.diagnostics.notes)

    def saved(self) -> Document:
        return {"model": self.model.saved(), "generator": encoded(self.rng)}

    @classmethod
    def restored(cls, saved: Section, n_jobs: int | None) -> Self:
        if not isinstance(rng := decoded(saved["generator"]), np.random.Generator):
            raise saved.refusal("generator", "be a generator")
        return cls(replace(FittedImputation.restored(saved.section("model")), n_jobs=n_jobs), rng)


@dataclass(eq=False)
class MixtureFiller:
    mixture: MixtureEstimator
    refits: list[MixtureParameters] = field(default_factory=list)
    digest: str | None = None  # Of the training cells, unless they had weights.

    @classmethod
    def fitted(cls, mixture: Mixture, source: Input, n_replicates: int) -> Self:
        source, specification, options = mixture._steps_for(source)
        mixture._fit(source, replace(specification, may_choose=False), options)
        if not n_replicates:
            return cls(mixture)
        found = replicates(mixture.model_, source, options, n_replicates, mixture._generator(None))
        digest = digest_of(training_cells(mixture.model_.schema, source))
        return cls(mixture, found, digest) if len(found) == n_replicates else cls(mixture)

    @property
    def model(self) -> FittedMixture:
        return self.mixture.model_

    def attributes(self) -> dict[str, object]:
        shared = {
            name: getattr(self.mixture, name)
            for name in (*_SHARED, "selection_")
            if hasattr(self.mixture, name)
        }
        return shared | {"mixture_": self.mixture, "n_terms_": 0}

    def generator(self, random_state: Seed) -> np.random.Generator:
        return self.mixture._generator(random_state)

    def drawn_models(
        self, source: Input, block: Block, count: int, options: Options, rng: np.random.Generator
    ) -> Iterator[FittedMixture]:
        """More than the stored refits are made if these are the training rows. Otherwise they recur."""
        if not self.refits:
            raise InputError(
                "Draws and intervals need the parameters' uncertainty: fit with n_replicates above 0, "
                "and few enough components that refits do not collapse"
            )
        model, refits = self.model, self.refits
        for own in refits:  # The mixture may have been edited since.
            model.model.check(own, "The replicates' {}".format)
        if count > len(refits) and digest_of(training_cells(model.schema, source)) == self.digest:
            refits = refits + replicates(model, source, options, count - len(refits), rng)
        return (
            replace(model, parameters=refits[number])
            for number in np.resize(rng.permutation(len(refits)), count)
        )

    def check_fills(self, name: str, cells: np.ndarray, fills: np.ndarray) -> None:
        if (fills < 0).any() and (cells > 0).sum() >= _FEWEST_SIGNS and not (cells < 0).any():
            warnings.warn(
                f"Some values for {name!r} are negative, though none of its own is. "
                "The lognormal family would keep them positive, as would the default family.",
                FitWarning,
                stacklevel=4,
            )

    def findings(self) -> Findings:
        found = self.mixture._findings()
        headline = f"Imputer, from a mixture of {plural(self.model.n_components, 'component')}"
        caveat = "Only Gaussian columns are related within a component. The defaults relate all columns."
        return replace(
            found, headline=headline, facts=found.facts + [caveat] * (len(self.model.families) > 1)
        )

    def saved(self) -> Document:
        refits = self.model.model.named(concatenate(self.refits)) if self.refits else None
        return {"mixture": self.mixture._document(), "replicates": refits, "digest": self.digest}

    @classmethod
    def restored(cls, saved: Section) -> Self:
        mixture = MixtureEstimator._restored(saved.section("mixture"))
        if not saved.has("replicates"):
            return cls(mixture)
        fitted, arrays = mixture.model_, saved.section("replicates")
        named = {name: arrays.numbers(name) for name in fitted.model.named(fitted.parameters)}
        if len({own.shape[:1] for own in named.values()}) > 1:
            raise saved.refusal("replicates", "have the same number of refits in each array")
        together = fitted.model.renamed(fitted.parameters, named)
        refits = [take(together, [number]) for number in range(len(together.weights))]
        return cls(mixture, refits, saved.optional("digest", str))


Filler: TypeAlias = LinkedFiller | MixtureFiller


def _candidate_table(model: FittedImputation) -> TextTable:
    rows, is_error = [], model.criterion == HELD_OUT
    for own in sorted(model.scores):
        score = f"{own.loss:.1%}" if is_error else f"{own.loss:.1f}"
        rows.append([str(own.n_components), str(own.n_terms), score + " (chosen)" * (own is model.scores[0])])
    title = "the error in held-out cells, against the column's spread" if is_error else "lower is better"
    header = ["components", "curved terms", "error" if is_error else model.criterion.upper()]
    return TextTable(f"Candidates ({title})", header, rows)
