"""Covariances that the data cannot support by maximum likelihood, and the prior that holds them up."""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from latentia.families.base import AnyFamily
from latentia.families.capabilities import Shrinkable
from latentia.fitting.screening.survey import Survey
from latentia.models.emissions import Emissions
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

_FEWEST_PAIRS = 3
# With this many times the least number of rows, a degenerate fit is not the fault of their number.
_MARGIN = 4


def why_unsupported(model: TableModel, survey: Survey) -> str | None:
    if is_scarce(model, survey, margin=1):
        return "there are too few rows for so many columns"
    for family in filter(_can_shrink, model.emissions.families):
        if not family.is_diagonal and survey.data.missing[family.columns.index].any():
            seen = (~np.isnan(family.values(survey.pool))).astype(np.float32)
            if (seen @ seen.T).min() < _FEWEST_PAIRS:
                return "some columns are hardly ever observed together"
    return None


def is_scarce(model: TableModel, survey: Survey, margin: int = _MARGIN) -> bool:
    """Whether there are fewer than `margin` times the rows without which a covariance is singular."""
    rows, n_components = survey.data.total_weight / model.row_weight, model.n_components
    for family in filter(_can_shrink, model.emissions.families):
        rank = 1 if family.is_diagonal else len(family.columns)
        needed = max(
            n_components * np.ceil(family.rows_needed().least),
            n_components * max(model.emissions.line_size, 1) + rank,
        )
        if rows < margin * needed or survey.n_distinct <= rank:
            return True
    return False


def pilot_for(model: TableModel) -> TableModel:
    families = [family.pilot() if _can_shrink(family) else family for family in model.emissions.families]
    return model.unconstrained(Emissions(tuple(families)))


def shrunk(model: TableModel, pilot_parameters: LatentParameters) -> TableModel:
    """The model with a prior that draws each covariance toward the pilot's."""
    pairs = zip(model.emissions.families, pilot_parameters.emissions, strict=True)
    families = [family.shrunk_toward(own) if _can_shrink(family) else family for family, own in pairs]
    return replace(model, emissions=Emissions(tuple(families)))


def shrunk_like(model: TableModel, earlier: TableModel) -> TableModel:
    """The model with the priors that `shrunk` gave to an earlier one of the same columns."""
    pairs = zip(model.emissions.families, earlier.emissions.families, strict=True)
    families = [family.shrunk_like(old) if _can_shrink(family) else family for family, old in pairs]
    return replace(model, emissions=Emissions(tuple(families)))


def _can_shrink(family: AnyFamily) -> TypeGuard[Shrinkable[Any, Any]]:
    return isinstance(family, Shrinkable) and family.is_shrinkable
