"""Covariances that the data cannot support by maximum likelihood, and the prior that holds them up."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from latentia.families import Family, Gaussian
from latentia.families.gaussian.algebra import diagonal
from latentia.families.gaussian.family import GaussianParameters
from latentia.families.gaussian.prior import GaussianPrior
from latentia.fitting.survey import Survey
from latentia.models.emissions import Emissions
from latentia.models.latent import LatentModel, LatentParameters

_FEWEST_PAIRS = 3


def why_unsupported(model: LatentModel, survey: Survey) -> str | None:
    if is_scarce(model, survey, margin=1):
        return "there are too few rows for so many columns"
    for family in filter(_can_shrink, model.emissions.families):
        if not family.structure.is_diagonal and survey.data.missing[family.columns.index].any():
            seen = (~np.isnan(family.values(survey.pool))).astype(np.float32)
            if (seen @ seen.T).min() < _FEWEST_PAIRS:
                return "some columns are hardly ever observed together"
    return None


def is_scarce(model: LatentModel, survey: Survey, margin: int) -> bool:
    """Whether there are fewer than `margin` times the rows without which a covariance is singular."""
    rows, n_components = survey.data.total_weight / model.row_weight, model.n_components
    for family in filter(_can_shrink, model.emissions.families):
        rank = 1 if family.structure.is_diagonal else len(family.centre)
        needed = max(n_components * np.ceil(family.rows_needed()[0]), n_components + rank)
        if rows < margin * needed or survey.n_distinct <= rank:
            return True
    return False


def pilot_for(model: LatentModel) -> LatentModel:
    """The model with one diagonal covariance for all components, which any data supports."""
    families = [
        replace(family, covariance_type="EEI", fixed=frozenset()) if _can_shrink(family) else family
        for family in model.emissions.families
    ]
    return replace(model, emissions=Emissions(tuple(families)), given={}, fixed=frozenset())


def shrunk(model: LatentModel, pilot_parameters: LatentParameters) -> LatentModel:
    """The model with a prior that draws each covariance toward the pilot's, as hard as D + 2 rows would."""

    def with_prior(family: Family, pilot: GaussianParameters) -> Family:
        if not _can_shrink(family):
            return family
        variances = np.maximum(diagonal(pilot.covariances)[0, 0], (family.resolution.step / 2) ** 2)
        strength = len(variances) + 2.0
        scatter = strength * (variances if family.structure.is_diagonal else np.diag(variances))
        return replace(family, prior=GaussianPrior(family.centre, 0.0, scatter, strength))

    families = map(with_prior, model.emissions.families, pilot_parameters.emissions)
    return replace(model, emissions=Emissions(tuple(families)))


def shrunk_as(model: LatentModel, earlier: LatentModel) -> LatentModel:
    """The model with the priors that `shrunk` gave to an earlier one of the same columns."""
    families = [
        replace(family, prior=old.prior) if _can_shrink(family) and isinstance(old, Gaussian) else family
        for family, old in zip(model.emissions.families, earlier.emissions.families, strict=True)
    ]
    return replace(model, emissions=Emissions(tuple(families)))


def _can_shrink(family: Family) -> TypeGuard[Gaussian]:
    return isinstance(family, Gaussian) and family.prior is None and "covariances" not in family.fixed
