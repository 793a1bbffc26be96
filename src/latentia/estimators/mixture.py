"""Finite mixtures of any families."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.files import FilePath
from latentia.core.storage import stored
from latentia.estimators.latent import LatentEstimator
from latentia.estimators.priors import Priors
from latentia.fitting.fitter import Fitter
from latentia.fitting.placement import place
from latentia.fitting.preparation import Prepared
from latentia.inputs.opening import Input, open_input
from latentia.models import mixture
from latentia.models.emissions import Emissions, Plan
from latentia.models.mixture import MixtureModel
from latentia.models.weights import Proportions

_MOST_PLANS = 8  # One for each pattern of columns with blanks.


class MixtureEstimator(LatentEstimator):
    """The methods of `Mixture`, `GaussianMixture` and `BayesianGaussianMixture`."""

    _title = "Mixture"
    _dirichlet_parts = ("weights",)
    _has_own_density = False  # Whether new rows are scored by other parameters than they are assigned by.
    _model: MixtureModel

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None) -> Self:
        """Fit to an array, a frame, a sparse matrix, Parquet or `.npy` files, or a Dask collection.

        `sample_weight` are frequencies. `labels` are known components, -1 where unknown. Either may be the
        name of a column. `y` is ignored.
        """
        return self._fit(self._open(X, sample_weight, labels))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None) -> Self:
        """Take one step of online EM on a batch. The first call runs the whole search on its batch."""
        return self._partial_fit(self._open(X, sample_weight, labels))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, labels: Any = None) -> np.ndarray:
        self._fit(source := self._open(X, sample_weight, labels))
        return self._per_row(source, self._planned(mixture.most_probable), (), np.int64)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable component."""
        function = self._planned(mixture.most_probable)
        return self._per_row(self._open(X), function, (), np.int64)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The responsibilities, (rows, K)."""
        function = self._planned(lambda plan, block: mixture.probabilities(plan, block).T)
        return self._per_row(self._open(X), function, (self.n_components_,), float)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density."""
        function = self._row_scores()
        return self._per_row(self._open(X), function, (), float)

    def log_likelihood(self, X: Any, sample_weight: Any = None) -> float:
        return self._log_likelihood(self._open(X, sample_weight))[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density per row."""
        total, weight = self._log_likelihood(self._open(X, sample_weight))
        return total / weight

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        return self._information("aic", self._open(X, sample_weight))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        return self._information("bic", self._open(X, sample_weight))

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """BIC, plus a penalty for rows whose component is in doubt."""
        return self._information("icl", self._open(X, sample_weight))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Independent rows, in a table like the fitted one, and the component of each."""
        rng = self._generator(random_state, n_samples)
        components = rng.choice(self.n_components_, n_samples, p=self._shares())
        return self._table_of(self._drawn_rows(components, rng)), components

    def bootstrap(
        self,
        X: Any,
        n_replicates: int = 200,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        level: float = 0.95,
        random_state: Any = None,
    ) -> Any:
        """Standard errors and intervals for the parameters, from refits to the reweighted rows."""
        from latentia.estimators.uncertainty import bootstrap

        return bootstrap(self, self._open(X, sample_weight, labels), n_replicates, level, random_state)

    def stepper(self, X: Any, sample_weight: Any = None) -> Any:
        """Step through E and M by hand, from the fitted parameters or else from a start."""
        from latentia.estimators.stepper import Stepper

        return Stepper(self, X, sample_weight)

    def _open(self, X: Any, sample_weight: Any = None, labels: Any = None) -> Input:
        return open_input(X, self.n_jobs).with_rows(sample_weight, labels)

    def _place(self, fitter: Fitter, source: Input, prepared: Prepared) -> None:
        if (device := str(self.device or source.device or "cpu")) != "cpu":
            place(fitter, device, source, Emissions(prepared.families))

    def _new_model(
        self, emissions: Emissions, n_components: int, priors: Priors, **shared: Any
    ) -> MixtureModel:
        weighting = Proportions(priors.pseudo_counts("weights", (n_components,)))
        return MixtureModel(emissions, n_components, weighting=weighting, **shared)

    def _planned(
        self, function: Callable[[Plan, Block], Any], predictive: bool = False
    ) -> Callable[[Block], Any]:
        reading = self._reading()
        model, parameters = (
            self._density() if predictive and self._has_own_density else (self._model, reading.parameters)
        )

        def apply(block: Block) -> Any:
            missing = block.missing_columns()
            key = (model is self._model, missing.tobytes())
            if (plan := reading.derived.get(key)) is None:
                if len(reading.derived) >= _MOST_PLANS:
                    reading.derived.clear()
                plan = reading.derived[key] = model.plan(parameters, missing)
            return function(plan, block)

        return apply

    def _row_scores(self) -> Callable[[Block], np.ndarray]:
        return self._planned(lambda plan, block: self._model.row_scores(plan, block), predictive=True)

    def _log_likelihood(self, source: Input) -> tuple[float, float]:
        scores = self._row_scores()
        return self._total(source, lambda block: float(scores(block) @ block.row_weights))

    def _verdicts(self, source: Input) -> dict[str, np.ndarray]:
        shares, scores = self._planned(mixture.probabilities), self._row_scores()

        def verdict(block: Block) -> np.ndarray:
            own = shares(block)
            return np.array([own.argmax(axis=0), own.max(axis=0), scores(block)]).T

        found = self._per_row(source, verdict, (3,), float)
        return {
            "cluster": found[:, 0].astype(np.int64),
            "probability": found[:, 1],
            "log_density": found[:, 2],
        }

    def _shares(self) -> np.ndarray:
        weights = self._model.weighting.proportions(self._parameters().weights[0])
        return weights / weights.sum()

    def _table_of(self, values: np.ndarray) -> Any:
        return self._schema.decode(values)

    def _remarks(self, model: Any, parameters: Any, statistics: Any, prepared: Prepared) -> list[str]:
        remarks = super()._remarks(model, parameters, statistics, prepared)
        outcomes = np.prod([min(family.n_outcomes(), 1e12) for family in model.emissions.families][:20])
        if model.n_parameters(parameters) >= outcomes and prepared.survey.largest_label < 0:
            remarks.append(
                f"The model is not identifiable: it has {model.n_parameters(parameters)} free parameters, "
                "but only "
                f"{outcomes:.0f} different rows are possible, so many answers fit equally well."
            )
        return remarks


@stored
class Mixture(MixtureEstimator):
    """A mixture of any family, or of mixed columns. `docs/reference.md` describes every argument.

    Parameters
    ----------
    n_components : a number, a range to choose from, or "auto"
    family : "auto", a name, an object from `latentia.families`, or a dict from column to either
    covariance_type : for the block of Gaussian columns, as in `GaussianMixture`
    init : starting values by parameter name, such as `{"rates": [1, 5]}`
    """

    def __init__(
        self,
        n_components: Any = 1,
        family: Any = "auto",
        covariance_type: str = "full",
        *,
        n_init: int | str = "auto",
        init: Mapping[str, Any] | None = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        criterion: str = "bic",
        accelerate: bool = True,
        reg_covar: float | None = None,
        prior: Any = None,
        fixed: Any = (),
        forgetting: float = 0.0,
        warm_start: bool = False,
        checkpoint: FilePath | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: Any = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())
