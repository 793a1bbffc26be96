"""Filling in a table's blanks."""

from __future__ import annotations  # help() then shows the types' short names.

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from latentia.core.archive import Document
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.types import Counts, OwnRows, PerRow, Rows, Seed, SelectionRow, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.base import Estimator, warn_of
from latentia.estimators.blanks import Blanks
from latentia.estimators.fillers import Filler, LinkedFiller, MixtureFiller
from latentia.estimators.mixture import Mixture
from latentia.estimators.pooling import tails
from latentia.estimators.summary import Findings
from latentia.families import FamilyChoice, PriorChoice
from latentia.fitting.imputation.bounds import Bounds
from latentia.fitting.imputation.columns import has_links
from latentia.fitting.imputation.fit import ImputationSpecification, fit_imputation
from latentia.fitting.options import Options
from latentia.fitting.selection import CRITERIA
from latentia.inputs.completion import completed, constant_fills, is_blank
from latentia.inputs.opening import Input, open_input
from latentia.inputs.schema import in_users_terms
from latentia.models.fitted.imputation import FittedImputation
from latentia.models.fitted.mixture import FittedMixture

_INTERVAL_DRAWS = 1000
_INTERVAL_CELLS = 2**22
_SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)
>>> imputer = latentia.Imputer(1, random_state=0).fit(X)
"""


@stored
@documented(glossary.ARGUMENTS, attributes=glossary.RUN_ATTRIBUTES, setup=_SETUP)
class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills each blank from its row's other cells, by a model that relates every column to every other.

    The model is a mixture of latent Gaussians, with any squares and products that the evidence calls for.
    Fills and draws are values that their columns can take, and keep exact relations such as totals.

    Parameters
    ----------
    n_components : int, range or "auto"
        A number, several to choose from, or "auto" to go on while held-out cells are filled better.
    family : "auto", dict, str or Family
        A dict says what some columns hold, such as `{"code": "categorical"}`, and None leaves one out. One
        family for all columns fits that `Mixture` instead. So does Student's t, von Mises, a censored family
        or one with an exposure, a multinomial or your own.
    covariance_type : str
        Any but "full" fits a `Mixture` with that structure instead.
    bounds : dict or (low, high)
        By column, the least and the greatest value that is possible, with None for no bound. One pair serves
        all columns of numbers. By default a column's own cells show its bounds.
    n_replicates : int
        The draws of the parameters behind `intervals`. A `Mixture`'s are made in `fit`, and `draw` needs
        them too.
    n_init : int or "auto"
        The starts of each candidate. "auto" is one, or a `Mixture`'s search.
    tol : float
        Stop when the objective per row changes less than this. None stops when the rest would not show in
        the fills.
    criterion : {"bic", "aic", "icl"}
        Chooses among the candidates, in place of the error in held-out cells.
    prior : "auto", prior, list or dict
        Fits a `Mixture` with this prior instead.

    Attributes
    ----------
    n_components_, n_terms_, n_parameters_ : int
        The size of the chosen model. A term is a square or a product that a column depends on.
    families_, left_out_ : dict
        By column: the kind of values that it holds, or why it is not modelled.
    selection_ : list of dict
        Each candidate's size and score.
    mixture_ : Mixture
        Only if the arguments call for one.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)
    >>> latentia.Imputer(random_state=0).fit(X).transform([[2.0, np.nan]]).round(1).tolist()
    [[2.0, 1.8]]
    """

    n_components: Counts
    family: FamilyChoice
    covariance_type: str
    bounds: Bounds
    n_replicates: int
    n_init: Starts
    tol: float | None
    max_iter: int
    criterion: str | None
    prior: PriorChoice
    n_jobs: int | None
    verbose: int | None

    n_components_: int
    n_terms_: int
    n_parameters_: int
    families_: dict[str, str]
    left_out_: dict[str, str]
    selection_: list[SelectionRow]
    mixture_: Mixture

    _filler: Filler
    _blanks: Blanks | None

    def __init__(
        self,
        n_components: Counts = "auto",
        family: FamilyChoice = "auto",
        covariance_type: str = "full",
        *,
        bounds: Bounds = None,
        n_replicates: int = 30,
        n_init: Starts = "auto",
        tol: float | None = None,
        max_iter: int = 10_000,
        criterion: Literal["bic", "aic", "icl"] | None = None,
        prior: PriorChoice = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Rows, y: None = None, sample_weight: PerRow = None) -> Self:
        """Fit the model to rows that may have blanks.

        Returns
        -------
        self

        Examples
        --------
        >>> imputer.fit(X).families_
        {'x0': 'gaussian', 'x1': 'gaussian'}
        """
        source = self.read(X, sample_weight)
        n_replicates = settings.whole_number("n_replicates", self.n_replicates, 0)
        is_plain = self.covariance_type in ("full", None) and not self.prior and not source.head.is_sparse
        filler = (
            self._linked(source) if is_plain and has_links(self.family) else self._named(source, n_replicates)
        )
        self._begin_with(filler, Blanks.of(filler.model, source))
        return self

    @property
    def model_(self) -> FittedImputation | FittedMixture:
        """The immutable fitted model, which plots and the command work from."""
        self._require_fit()
        return self._filler.model

    def read(self, X: Rows, sample_weight: PerRow = None) -> Input:
        """Open rows for the methods of `model_`, without loading a file.

        Returns
        -------
        Input

        Examples
        --------
        >>> imputer.read(X).n_rows
        500
        """
        return open_input(X, self.n_jobs).with_rows(sample_weight, None)

    def transform(self, X: Rows) -> OwnRows:
        """Fill each blank with the possible value nearest its conditional mean, or its most probable level.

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
        return self._table(source, block, self.model_.filled(block))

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
        n, rng = settings.whole_number("n", n, 1), self._filler.generator(random_state)
        models = self._filler.drawn_models(source, block, n, self._options(), rng)
        return [self._table(source, block, own.filled(block, rng)) for own in models]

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
        quantiles, rng = tails(level), self._filler.generator(random_state)
        count = settings.whole_number("n_replicates", self.n_replicates, 0) or 1
        models = list[FittedImputation | FittedMixture](
            self._filler.drawn_models(source, block, count, self._options(), rng)
        )
        copies, (n_columns, n_rows) = -(-_INTERVAL_DRAWS // len(models)), block.values.shape
        ends, size = np.empty((2, n_columns, n_rows)), max(_INTERVAL_CELLS // _INTERVAL_DRAWS // n_columns, 1)
        for start in range(0, n_rows, size):
            repeated = block.take(np.repeat(np.arange(start, min(start + size, n_rows)), copies))
            values = np.concatenate(
                [own.filled(repeated, rng).reshape(n_columns, -1, copies) for own in models], axis=2
            )
            ends[..., start : start + size] = np.quantile(values, quantiles, axis=2, method="nearest")
        return self._table(source, block, ends[0], False), self._table(source, block, ends[1], False)

    def _linked(self, source: Input) -> LinkedFiller:
        specification = ImputationSpecification(
            counts=settings.component_counts(self.n_components),
            family=self.family,
            bounds=self.bounds,
            criterion=None
            if self.criterion is None
            else settings.one_of("criterion", self.criterion, CRITERIA),
        )
        fitted = fit_imputation(specification, source, self._options())
        warn_of(fitted.diagnostics, self.max_iter)
        # The draws get a stream of their own, apart from the fit's.
        return LinkedFiller(fitted, settings.generator_from(settings.generator_from(self.random_state)))

    def _named(self, source: Input, n_replicates: int) -> MixtureFiller:
        if self.bounds is not None:
            raise InputError(
                "bounds need the imputer's own model, and these arguments call for a Mixture. Leave "
                "covariance_type and prior unset, and name only plain families, by column"
            )
        arguments = self.get_params(deep=False) | {"criterion": self.criterion or "bic"}
        del arguments["bounds"], arguments["n_replicates"]
        return MixtureFiller.fitted(Mixture(**arguments), source, n_replicates)

    def _options(self) -> Options:
        return Options(
            stopping=settings.stopping_from(self.tol, None, self.max_iter),
            accelerate=True,
            n_init=settings.starts_from(self.n_init),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _incomplete_rows(self, X: Rows) -> tuple[Input, Block]:
        fitted, source = self.model_, self.read(X)
        if not source.in_memory:
            raise InputError("Imputer fills tables in memory. Give it a file's rows batch by batch")
        schema, head = fitted.schema, source.head
        schema.places_in(head, type(self).__name__)
        if head.is_frame and sorted(map(str, head.names)) == sorted(schema.names):
            # The fitted order, which is the one that later steps of a pipeline go by.
            source = self.read(head.data[:, [head.place(name, "") for name in schema.names]])
        return source, fitted.incomplete_rows(source)

    def _table(self, source: Input, block: Block, values: np.ndarray, with_levels: bool = True) -> OwnRows:
        schema, chunk, fills = self.model_.schema, source.head, {}
        cells = schema.decoded(block.values)
        for slot, (field, place) in enumerate(zip(schema.fields, schema.places_in(chunk), strict=True)):
            if field.point is not None:
                continue
            missing = np.isnan(cells[slot]) & ~np.isnan(values[slot])
            if field.levels is not None:
                missing &= with_levels & is_blank(chunk, place)[block.row_numbers]
            elif missing.any():
                self._filler.check_fills(field.name, chunk.numbers(place), values[slot, missing])
            fills[place] = block.row_numbers[missing], in_users_terms(field, values[slot, missing])
        return completed(chunk, fills | constant_fills(chunk, schema.constants))

    def _begin_with(self, filler: Filler, blanks: Blanks | None) -> None:
        self._forget_fit()
        self._publish({"_filler": filler, "_blanks": blanks} | filler.attributes())
        self._publish_diagnostics(filler.model.diagnostics)

    def _saved_fit(self) -> Document:
        self._require_fit()
        return self._filler.saved() | {"blanks": self._blanks.saved() if self._blanks else None}

    def _restore_fit(self, fit: Section) -> None:
        filler = (
            MixtureFiller.restored(fit)
            if "mixture" in fit.entries
            else LinkedFiller.restored(fit, self.n_jobs)
        )
        self._begin_with(filler, Blanks.restored(fit.section("blanks")) if fit.has("blanks") else None)

    def _findings(self) -> Findings:
        findings, blanks = self._filler.findings(), self._blanks
        if blanks is None:
            return findings
        return replace(
            findings, facts=[blanks.fact(), *findings.facts], tables=blanks.tables() + findings.tables
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
