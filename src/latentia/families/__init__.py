"""The distributions that components can have, and their priors."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from latentia.core.arguments import stored
from latentia.families.base import AnyFamily, Family
from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical, Multinomial
from latentia.families.custom import CustomFamily, NumericalFamily
from latentia.families.gamma import Exponential, Gamma
from latentia.families.gaussian.family import Gaussian
from latentia.families.gaussian.lognormal import Lognormal
from latentia.families.gaussian.student import Student
from latentia.families.negative_binomial import NegativeBinomial
from latentia.families.poisson import Poisson
from latentia.families.priors import Dirichlet, GammaPrior, NormalInverseWishart

#: Every family that users can name. The law tests run over this registry.
REGISTRY: dict[str, type[AnyFamily]] = {
    family.name: family
    for family in (
        Gaussian,
        Student,
        Lognormal,
        Gamma,
        Exponential,
        Bernoulli,
        Binomial,
        Categorical,
        Multinomial,
        Poisson,
        NegativeBinomial,
    )
}

_OneFamily: TypeAlias = str | AnyFamily | type[AnyFamily]
_OnePrior: TypeAlias = Dirichlet | GammaPrior | NormalInverseWishart
#: An estimator's `family`: one for all columns, or one for each of some, where None leaves a column out.
FamilyChoice: TypeAlias = _OneFamily | Mapping[str, _OneFamily | None] | Mapping[int, _OneFamily | None]
#: An estimator's `prior`.
PriorChoice: TypeAlias = (
    _OnePrior
    | Sequence[_OnePrior]
    | Mapping[str, _OnePrior | Literal["auto"] | None]
    | Literal["auto"]
    | bool
    | None
)

__all__ = [
    "REGISTRY",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "CustomFamily",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "GammaPrior",
    "Gaussian",
    "Lognormal",
    "Multinomial",
    "NegativeBinomial",
    "NormalInverseWishart",
    "NumericalFamily",
    "Poisson",
    "Student",
    "stored",
]
