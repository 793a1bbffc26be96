"""Filling in blanks from a mixture of the table's columns."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from latentia.core.archive import Document
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError, plural
from latentia.core.section import Section
from latentia.core.trees import concatenate, take
from latentia.core.types import Counts, Criterion, OwnRows, PerRow, Rows, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.base import Estimator
from latentia.estimators.mixture import Mixture, MixtureEstimator
from latentia.estimators.pooling import tails
from latentia.estimators.summary import Findings
from latentia.families import FamilyChoice, PriorChoice
from latentia.fitting.replicates import replicates
from latentia.inputs.chunk import Chunk
from latentia.inputs.completion import completed, constant_fills, is_blank
from latentia.inputs.opening import Input
from latentia.inputs.schema import in_users_terms
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.mixture import MixtureParameters

_FEWEST_SIGNS = 20
_INTERVAL_DRAWS = 1000
_INTERVAL_CELLS = 2**22
_SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)
>>> imputer = latentia.Imputer(1, random_state=0).fit(X)
"""
_SHARED = ("n_components_", "n_parameters_", "n_features_in_", "feature_names_in_", "families_", "left_out_")


@stored
@documented(glossary.ARGUMENTS, attributes=glossary.RUN_ATTRIBUTES, setup=_SETUP)
class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills each blank from its row's other cells, by a mixture of the table's columns.

    Parameters
    ----------
    n_replicates : int
        Refits to reweighted rows, which give `draw` and `intervals` the parameters' own uncertainty.
        With 0 the fit is quicker, and only `transform` works.

    Attributes
    ----------
    mixture_ : Mixture
        The fitted model.
    n_components_, n_parameters_, families_, left_out_
        The mixture's.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)
    >>> latentia.Imputer(random_state=0).fit(X).transform([[2.0, np.nan]]).round(1).tolist()
    [[2.0, 1.8]]
    """

    n_replicates: int

    mixture_: MixtureEstimator
    n_components_: int
    n_parameters_: int
    families_: dict[str, str]
    left_out_: dict[str, str]

    _replicates: list[MixtureParameters]

    def __init__(
        self,
        n_components: Counts = "auto",
        family: FamilyChoice = "auto",
        covariance_type: str = "full",
        *,
        n_replicates: int = 30,
        n_init: Starts = "auto",
        tol: float | None = None,
        max_iter: int = 10_000,
        criterion: Criterion = "bic",
        prior: PriorChoice = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Rows, y: None = None, sample_weight: PerRow = None) -> Self:
        """Fit the mixture, and its replicates, to rows that may have blanks.

        Returns
        -------
        self

        Examples
        --------
        >>> imputer.fit(X).families_
        {'x0': 'gaussian', 'x1': 'gaussian'}
        """
        options = self.get_params(deep=False)
        n_replicates = settings.whole_number("n_replicates", options.pop("n_replicates"), 0)
        mixture = Mixture(**options)
        source, specification, fit_options = mixture._steps_for(mixture.read(X, sample_weight))
        mixture._fit(source, replace(specification, may_choose=False), fit_options)
        found = []
        if n_replicates:
            found = replicates(
                mixture.model_, source, mixture._options(), n_replicates, mixture._generator(None)
            )
        self._begin_with(mixture, found if len(found) == n_replicates else [])
        return self

    def transform(self, X: Rows) -> OwnRows:
        """Fill in each blank's conditional mean, or its most probable level.

        Returns
        -------
        array or frame of shape (n_rows, n_columns)
            Of the kind of `X`, with its types and every other cell.

        Examples
        --------
        >>> imputer.transform([[2.0, np.nan]]).round(1).tolist()
        [[2.0, 1.8]]
        """
        source, block = self._incomplete_rows(X)
        return self._table(source, block, self.mixture_.model_.filled(block))

    def draw(self, X: Rows, n: int = 5, random_state: Seed = None) -> list[OwnRows]:
        """Completed tables for multiple imputation, each with its own draw of parameters and cells.

        Parameters
        ----------
        n : int
            How many tables.

        Returns
        -------
        list of arrays or frames
            Analyse each, and combine the results with `latentia.pool`.

        Examples
        --------
        >>> first, second = imputer.draw([[2.0, np.nan]], 2, random_state=0)
        >>> (first == second).tolist()
        [[True, False]]
        """
        source, block = self._incomplete_rows(X)
        n, rng = settings.whole_number("n", n, 1), self.mixture_._generator(random_state)
        return [self._table(source, block, own.filled(block, rng)) for own in self._drawn_models(n, rng)]

    def intervals(self, X: Rows, level: float = 0.95, random_state: Seed = 0) -> tuple[OwnRows, OwnRows]:
        """The two ends of each blank number's interval. Blank levels stay blank.

        Returns
        -------
        low, high : arrays or frames of shape (n_rows, n_columns)

        Examples
        --------
        >>> low, high = imputer.intervals([[2.0, np.nan]])
        >>> low.round().tolist(), high.round().tolist()
        ([[2.0, 1.0]], [[2.0, 3.0]])
        """
        source, block = self._incomplete_rows(X)
        quantiles, rng = tails(level), self.mixture_._generator(random_state)
        models = self._drawn_models(self.n_replicates, rng)
        copies, (n_columns, n_rows) = -(-_INTERVAL_DRAWS // len(models)), block.values.shape
        ends, size = np.empty((2, n_columns, n_rows)), max(_INTERVAL_CELLS // _INTERVAL_DRAWS // n_columns, 1)
        for start in range(0, n_rows, size):
            repeated = block.take(np.repeat(np.arange(start, min(start + size, n_rows)), copies))
            values = np.concatenate(
                [own.filled(repeated, rng).reshape(n_columns, -1, copies) for own in models], axis=2
            )
            ends[..., start : start + size] = np.quantile(values, quantiles, axis=2, method="nearest")
        return self._table(source, block, ends[0], False), self._table(source, block, ends[1], False)

    def _incomplete_rows(self, X: Rows) -> tuple[Input, Block]:
        self._require_fit()
        fitted, source = self.mixture_.model_, self.mixture_.read(X)
        if not source.in_memory:
            raise InputError("Imputer fills tables in memory. Give it a file's rows batch by batch")
        schema, head = fitted.schema, source.head
        schema.places_in(head, type(self).__name__)
        if head.is_frame and sorted(map(str, head.names)) == sorted(schema.names):
            # The fitted order, which is the one that later steps of a pipeline go by.
            source = self.mixture_.read(head.data[:, [head.place(name, "") for name in schema.names]])
        return source, fitted.incomplete_rows(source)

    def _table(self, source: Input, block: Block, values: np.ndarray, with_levels: bool = True) -> OwnRows:
        schema, chunk, fills = self.mixture_.model_.schema, source.head, {}
        cells = schema.decoded(block.values)
        for slot, (field, place) in enumerate(zip(schema.fields, schema.places_in(chunk), strict=True)):
            if field.point is not None:
                continue
            missing = np.isnan(cells[slot]) & ~np.isnan(values[slot])
            if field.levels is not None:
                missing &= with_levels & is_blank(chunk, place)[block.row_numbers]
            fills[place] = block.row_numbers[missing], in_users_terms(field, values[slot, missing])
        if negative := [
            chunk.title(place) for place, (_, new) in fills.items() if _turns_negative(chunk, place, new)
        ]:
            warnings.warn(
                f"Some values for {negative[0]!r} are negative, though none of its own is. "
                "The lognormal family would keep them positive.",
                FitWarning,
                stacklevel=3,
            )
        return completed(chunk, fills | constant_fills(chunk, schema.constants))

    def _drawn_models(self, n: int, rng: np.random.Generator) -> list[FittedMixture]:
        if not self._replicates:
            raise InputError(
                "Draws and intervals need the parameters' uncertainty: fit with n_replicates above 0, "
                "and few enough components that refits do not collapse"
            )
        fitted, chosen = self.mixture_.model_, np.resize(rng.permutation(len(self._replicates)), n)
        for own in self._replicates:  # The mixture may have been edited since.
            fitted.model.check(own, "The replicates' {}".format)
        return [replace(fitted, parameters=self._replicates[number]) for number in chosen]

    def _begin_with(self, mixture: MixtureEstimator, refits: list[MixtureParameters]) -> None:
        self._forget_fit()
        shared = {name: getattr(mixture, name) for name in _SHARED if hasattr(mixture, name)}
        self._publish({"mixture_": mixture, "_replicates": refits} | shared)
        self._publish_diagnostics(mixture.model_.diagnostics)

    def _saved_fit(self) -> Document:
        self._require_fit()
        refits = self.mixture_.model_.model.named(concatenate(self._replicates)) if self._replicates else None
        return {"mixture": self.mixture_._document(), "replicates": refits}

    def _restore_fit(self, fit: Section) -> None:
        mixture, refits = MixtureEstimator._restored(fit.section("mixture")), []
        if fit.has("replicates"):
            fitted, saved = mixture.model_, fit.section("replicates")
            named = {name: saved.numbers(name) for name in fitted.model.named(fitted.parameters)}
            if len({own.shape[:1] for own in named.values()}) > 1:
                raise fit.refusal("replicates", "have the same number of refits in each array")
            together = fitted.model.renamed(fitted.parameters, named)
            refits = [take(together, [number]) for number in range(len(together.weights))]
        self._begin_with(mixture, refits)

    def _findings(self) -> Findings:
        findings = self.mixture_._findings()
        return replace(
            findings, headline=f"Imputer, from a mixture of {plural(self.n_components_, 'component')}"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _turns_negative(chunk: Chunk, place: int, fills: np.ndarray) -> bool:
    if fills.dtype == object or not (fills < 0).any():
        return False
    seen = chunk.numbers(place)
    return bool((seen > 0).sum() >= _FEWEST_SIGNS and not (seen < 0).any())
