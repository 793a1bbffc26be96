"""Fits that are refused before they start, because they would run out of memory for a poor answer."""

from latentia.core.errors import InputError
from latentia.families import Gaussian
from latentia.fitting import crowded, shrinkage
from latentia.fitting.survey import Survey
from latentia.models.latent import LatentModel
from latentia.models.mixture import MixtureModel

# Of one run's covariances. A search holds about 25 times as much, which with no more rows than columns
# buys only the prior back.
_MOST_SHRUNK_BYTES = 50e6


def refuse_if_too_large(model: LatentModel, survey: Survey, is_searched: bool, protect: bool) -> None:
    """`model` is the largest candidate."""
    if crowded.is_crowded(model):
        if model.is_opaque or not isinstance(model, MixtureModel):
            raise InputError(
                f"A hidden Markov model, or a mixture of your own family, can have at most "
                f"{crowded.MOST_SEARCHED:,} components, not {model.n_components:,}"
            )
        if protect and shrinkage.is_scarce(model, survey, margin=4):
            raise InputError(too_few_for_crowd(model, survey))
    correlated = [
        f for f in model.emissions.families if isinstance(f, Gaussian) and not f.structure.is_diagonal
    ]
    width = max((len(family.columns.index) for family in correlated), default=0)
    is_large = 8 * model.n_components * width**2 > _MOST_SHRUNK_BYTES
    if is_large and is_searched and protect and survey.n_distinct <= width:
        raise InputError(
            f"{survey.data.n_rows:,} rows are too few for {model.n_components} covariances of {width:,} "
            "columns, and a search among them would take gigabytes. "
            'Use covariance_type="diag", or fewer columns'
        )


def too_few_for_crowd(model: LatentModel, survey: Survey) -> str:
    return (
        f"{survey.data.n_rows:,} rows cannot support {model.n_components:,} covariances. Ask for at most "
        f'{crowded.MOST_SEARCHED:,} components, or use covariance_type="EII"'
    )
