"""The `prior` argument, dealt out to the parts of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latentia.core.domains import Shape
from latentia.core.errors import InputError
from latentia.families import Dirichlet, GammaPrior, NormalInverseWishart, PriorChoice
from latentia.families.capabilities import TakesPrior, unsuited
from latentia.families.priors import CoefficientPrior
from latentia.models.emissions import Emissions

COVARIATES = "covariates"
_CONJUGATE_TO = {
    Dirichlet: ("weights", "transmat"),
    NormalInverseWishart: ("gaussian", "student", "lognormal"),
    GammaPrior: ("poisson", "exponential"),
    CoefficientPrior: (COVARIATES,),
}


@dataclass(frozen=True)
class Priors:
    by_part: dict[str, object]  # True stands for the part's default.

    @classmethod
    def of(cls, prior: PriorChoice, emissions: Emissions, own_parts: tuple[str, ...]) -> "Priors":
        """`own_parts` are those of the latent structure that take a prior."""
        kinds = dict(zip(own_parts, own_parts, strict=True))
        kinds |= {
            label: family.name for label, family in zip(emissions.labels, emissions.families, strict=True)
        }
        if prior is None or prior is False:
            return cls({})
        if _is_default(prior):
            return cls(dict.fromkeys(kinds, True))
        if isinstance(prior, Mapping):
            if unknown := set(prior) - set(kinds):
                raise InputError(
                    f"A prior is given for {unknown.pop()!r}, but the model's parts are {', '.join(kinds)}"
                )
            return cls({part: _is_default(own) or own for part, own in prior.items() if own is not None})
        by_part: dict[str, object] = {}
        for own in prior if isinstance(prior, list | tuple) else [prior]:
            parts = [part for part, kind in kinds.items() if kind in _CONJUGATE_TO.get(type(own), ())]
            if isinstance(own, CoefficientPrior) and emissions.line_size:
                parts += emissions.labels
            if not parts:
                raise InputError(
                    'prior must be "auto", or priors from latentia.families that suit this model, '
                    f"not {own!r}"
                )
            by_part |= dict.fromkeys(parts, own)
        return cls(by_part)

    def applied_to(self, emissions: Emissions, n_components: int) -> Emissions:
        families = []
        for label, family in zip(emissions.labels, emissions.families, strict=True):
            if label in self.by_part and isinstance(family, TakesPrior):
                family = family.with_prior(self.by_part[label], n_components)
            elif self.by_part.get(label, True) is not True:
                raise unsuited(family, self.by_part[label])
            families.append(family)
        return Emissions(tuple(families))

    def pseudo_counts(self, shapes: Mapping[str, Shape]) -> dict[str, np.ndarray]:
        """For those of the latent structure's parameters that have a prior."""
        counts = {}
        for part in [part for part in shapes if part in self.by_part]:
            prior = Dirichlet() if self.by_part[part] is True else self.by_part[part]
            if not isinstance(prior, Dirichlet):
                raise InputError(f"The prior for {part} must be a Dirichlet, not {prior!r}")
            counts[part] = prior.pseudo_counts(shapes[part])
        return counts

    def covariate_precision(self) -> float:
        """Of the normal prior on the covariates' slopes, or 0."""
        prior = self.by_part.get(COVARIATES)
        if not isinstance(prior, CoefficientPrior | bool | None):
            raise InputError(f"The prior for the covariates must be a CoefficientPrior, not {prior!r}")
        return 0.0 if prior is None else (CoefficientPrior() if isinstance(prior, bool) else prior).precision


def _is_default(prior: object) -> bool:
    return prior is True or (isinstance(prior, str) and prior == "auto")


def has_prior_on_rates(prior: PriorChoice) -> bool:
    parts = (
        prior.values()
        if isinstance(prior, Mapping)
        else prior
        if isinstance(prior, list | tuple)
        else [prior]
    )
    return any(isinstance(part, GammaPrior) for part in parts)
