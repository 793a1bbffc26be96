"""Which regression serves which family."""

from typing import Any

from latentia.core.errors import InputError
from latentia.families.base import AnyFamily
from latentia.families.categorical import Categorical
from latentia.families.custom import CustomFamily
from latentia.families.gaussian.factor import FactorGaussian
from latentia.families.gaussian.family import Gaussian
from latentia.families.gaussian.student import Student
from latentia.families.regression.base import Regression
from latentia.families.regression.design import Design
from latentia.families.regression.generalized import GeneralizedRegression
from latentia.families.regression.laws import LAWS
from latentia.families.regression.linear import LinearRegression
from latentia.families.regression.multinomial import MultinomialRegression
from latentia.families.wrappers.columnwise import unwrapped


def kind_for(family: AnyFamily) -> type[Regression[Any, Any]] | None:
    plain = unwrapped(family)
    if isinstance(plain, CustomFamily | FactorGaussian):
        return None
    if isinstance(family, Gaussian | Student):
        return LinearRegression
    if type(family) is Categorical:
        return MultinomialRegression
    return GeneralizedRegression if plain.name in LAWS else None


def regressed(family: AnyFamily, design: Design) -> Regression[Any, Any]:
    """A bound family's columns, regressed on the design."""
    if isinstance(family, FactorGaussian):
        raise InputError('covariance_type="factor" takes no predictors or lags. Use "diag" or "full"')
    if (kind := kind_for(family)) is None:
        raise InputError(
            f"The {family.title} family of column {family.columns.names[0]!r} takes no predictors or lags. "
            f"Those that do are student, categorical, {', '.join(name for name in LAWS if name != 'hurdle')}"
        )
    return kind(family, columns=family.columns, design=design)
