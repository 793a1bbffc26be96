"""Fits that are refused before they start, because they would run out of memory for a poor answer."""

from latentia.core.errors import InputError
from latentia.families.capabilities import Structured
from latentia.fitting import shrinkage
from latentia.fitting.screening.survey import Survey
from latentia.fitting.search import many_components
from latentia.fitting.search.many_components import has_many_components
from latentia.models.latents.partitioned import TableModel

# Of one run's covariances. A search holds about 25 times as much, which with no more rows than columns
# buys only the prior back.
_MOST_SHRUNK_BYTES = 50e6


def refuse_if_too_large(model: TableModel, survey: Survey, is_searched: bool, may_repair: bool) -> None:
    """`model` is the largest candidate."""
    if has_many_components(model):
        if model.has_user_code or not model.is_plain_mixture:
            raise InputError(
                "A hidden Markov model, or a mixture with your own family, predictors, covariates or groups, "
                "can have at most "
                f"{many_components.MOST_SEARCHED:,} components, not {model.n_components:,}"
            )
        if may_repair and shrinkage.is_scarce(model, survey):
            raise InputError(too_few_for_covariances(model, survey))
    width = max(
        (len(own.columns) for own in model.emissions.having(Structured) if not own.is_diagonal), default=0
    )
    is_large = 8 * model.n_components * width**2 > _MOST_SHRUNK_BYTES
    if is_large and is_searched and may_repair and survey.n_distinct <= width:
        raise InputError(
            f"{survey.data.n_rows:,} rows are too few for {model.n_components} covariances of {width:,} "
            "columns, and a search among them would take gigabytes. "
            'Use covariance_type="diag", or fewer columns'
        )


def too_few_for_covariances(model: TableModel, survey: Survey) -> str:
    return (
        f"{survey.data.n_rows:,} rows cannot support {model.n_components:,} covariances. Ask for at most "
        f'{many_components.MOST_SEARCHED:,} components, or use covariance_type="EII"'
    )


def too_few_rows(model: TableModel, survey: Survey) -> str:
    n_rows, n_distinct = survey.data.n_rows, survey.n_distinct
    rows = f"{n_distinct:.0f} distinct rows" if n_distinct < n_rows else f"{n_rows} rows"
    return f"{model.n_components} components are more than the {rows}. Ask for fewer components"
