"""The families that users can name."""

from typing import TypeAlias

from latentia.core.errors import InputError
from latentia.families.base import AnyFamily, Family
from latentia.families.beta import Beta
from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical, Multinomial
from latentia.families.gamma import Exponential, Gamma
from latentia.families.gaussian.family import Gaussian
from latentia.families.gaussian.lognormal import Lognormal
from latentia.families.gaussian.student import Student
from latentia.families.negative_binomial import NegativeBinomial
from latentia.families.ordinal import Ordinal
from latentia.families.poisson import Poisson
from latentia.families.von_mises import VonMises

#: The law tests run over this registry.
REGISTRY: dict[str, type[AnyFamily]] = {
    family.name: family
    for family in (
        Gaussian,
        Student,
        Lognormal,
        Gamma,
        Exponential,
        Beta,
        VonMises,
        Bernoulli,
        Binomial,
        Categorical,
        Ordinal,
        Multinomial,
        Poisson,
        NegativeBinomial,
    )
}
_DEFAULTS = {name: family() for name, family in REGISTRY.items()}

FamilyOrName: TypeAlias = str | AnyFamily | type[AnyFamily]


def named_family(family: object) -> AnyFamily:
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if isinstance(family, str) and family.lower() in REGISTRY:
        return _DEFAULTS[family.lower()]
    raise InputError(
        f"Unknown family {family!r}. Use one of {', '.join(REGISTRY)}, or an object from latentia.families"
    )
