"""The `prior` argument, dealt out to the parts of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latentia.core.errors import InputError
from latentia.families import Dirichlet, GammaPrior, NormalInverseWishart, PriorChoice
from latentia.models.emissions import Emissions

_CONJUGATE_TO = {
    Dirichlet: ("weights", "transmat"),
    NormalInverseWishart: ("gaussian", "student", "lognormal"),
    GammaPrior: ("poisson", "exponential"),
}


@dataclass(frozen=True)
class Priors:
    by_part: dict[str, object]  # True stands for the part's default.

    @classmethod
    def of(cls, prior: PriorChoice, emissions: Emissions, own_parts: tuple[str, ...]) -> "Priors":
        """`own_parts` are the model's parameters that take a Dirichlet prior."""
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
            if not parts:
                raise InputError(
                    'prior must be "auto", or priors from latentia.families that suit this model, '
                    f"not {own!r}"
                )
            by_part |= dict.fromkeys(parts, own)
        return cls(by_part)

    def applied_to(self, emissions: Emissions, n_components: int) -> Emissions:
        pairs = zip(emissions.labels, emissions.families, strict=True)
        return Emissions(
            tuple(
                f.with_prior(self.by_part[label], n_components) if label in self.by_part else f
                for label, f in pairs
            )
        )

    def pseudo_counts(self, part: str, shape: tuple[int, ...]) -> np.ndarray | float:
        if part not in self.by_part:
            return 0.0
        prior = Dirichlet() if self.by_part[part] is True else self.by_part[part]
        if not isinstance(prior, Dirichlet):
            raise InputError(f"The prior for {part} must be a Dirichlet, not {prior!r}")
        return prior.pseudo_counts(shape)


def _is_default(prior: object) -> bool:
    return prior is True or (isinstance(prior, str) and prior == "auto")
