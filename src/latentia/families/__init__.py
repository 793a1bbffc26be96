"""The distributions that components can have, and their priors."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from latentia.core.arguments import stored
from latentia.families.base import AnyFamily as AnyFamily
from latentia.families.base import Family
from latentia.families.beta import Beta
from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical, Multinomial
from latentia.families.custom import CustomFamily, NumericalFamily
from latentia.families.gamma import Exponential, Gamma
from latentia.families.gaussian.family import Gaussian
from latentia.families.gaussian.lognormal import Lognormal
from latentia.families.gaussian.student import Student
from latentia.families.negative_binomial import NegativeBinomial
from latentia.families.ordinal import Ordinal
from latentia.families.poisson import Poisson
from latentia.families.priors import CoefficientPrior, Dirichlet, GammaPrior, NormalInverseWishart
from latentia.families.registry import REGISTRY
from latentia.families.von_mises import VonMises
from latentia.families.wrappers.censored import Censored
from latentia.families.wrappers.counts import ZeroInflated
from latentia.families.wrappers.recoded import Hurdle, LogLike, OneFamily

_OnePrior: TypeAlias = CoefficientPrior | Dirichlet | GammaPrior | NormalInverseWishart
#: An estimator's `family`: one for all columns, or one for each of some, where None leaves a column out.
FamilyChoice: TypeAlias = OneFamily | Mapping[str, OneFamily | None] | Mapping[int, OneFamily | None]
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
    "Beta",
    "Binomial",
    "Categorical",
    "Censored",
    "CoefficientPrior",
    "CustomFamily",
    "Dirichlet",
    "Exponential",
    "Family",
    "Gamma",
    "GammaPrior",
    "Gaussian",
    "Hurdle",
    "LogLike",
    "Lognormal",
    "Multinomial",
    "NegativeBinomial",
    "NormalInverseWishart",
    "NumericalFamily",
    "Ordinal",
    "Poisson",
    "Student",
    "VonMises",
    "ZeroInflated",
    "stored",
]
