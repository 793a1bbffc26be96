"""Predictors and covariates as a fit finds them: their scales, their aliases and their blanks."""

from dataclasses import replace

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError, plural
from latentia.core.sources import Source
from latentia.core.statistics import merge
from latentia.families.columns import Role
from latentia.families.regression.design import Design
from latentia.fitting.screening.survey import Survey
from latentia.inputs.conditioning import terms_of
from latentia.inputs.schema import Schema
from latentia.models.latents.markov import sequence_bounds


def with_designs(schema: Schema, survey: Survey) -> Schema:
    predictors, covariates = (
        Design.of(terms, survey.data.blocks, survey.pool)
        if (terms := terms_of(schema.fields, role))
        else None
        for role in (Role.PREDICTOR, Role.COVARIATE)
    )
    return replace(schema, predictors=predictors, covariates=covariates)


def notes_on_blanks(schema: Schema, blocks: Source[Block]) -> tuple[str, ...]:
    """Refuses rows of which none can be used."""
    predictors, covariates = schema.slots(Role.PREDICTOR), schema.slots(Role.COVARIATE)
    given = np.array([slot for slot in predictors if not schema.fields[slot].lag], int)

    def counts(block: Block) -> np.ndarray:
        is_usable, lacks_predictor = ~schema.unusable(block), block.has_blank(given)
        lacks_lag = is_usable & block.has_blank(predictors) & ~lacks_predictor
        lacks_covariate = block.has_blank(covariates)
        is_chain = block.bounds is not None and not schema.is_grouped
        if is_chain:  # No move leads into a first row.
            lacks_covariate &= is_usable & np.roll(is_usable, 1)
            lacks_covariate[sequence_bounds(block)[:-1]] = False
        return np.sum(
            [
                is_usable,
                lacks_predictor,
                lacks_lag,
                lacks_covariate & is_chain,
                lacks_covariate & (not is_chain),
            ],
            axis=1,
        )

    found = blocks.fold(counts, merge)
    if found is not None and not found[0]:
        raise InputError(
            "No row is left to model: each lacks a predictor, a covariate, or earlier rows for its lags"
        )
    remarks = (
        "A predictor is blank in {}, which took no part in the regression.",
        "A lag is blank in {}, which took no part in the regression.",
        "A covariate is blank in {}, where the chain begins afresh.",
        "A covariate is blank in {}, which took no part in the fit, and got the average shares.",
    )
    counted = () if found is None else found[1:]
    return tuple(
        remark.format(plural(count, "row")) for remark, count in zip(remarks, counted, strict=False) if count
    )
