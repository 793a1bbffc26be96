"""Hidden Markov models on the same families as mixtures."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import as_numbers, check_all, probabilities
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.storage import stored
from latentia.core.trees import take
from latentia.engine import settings
from latentia.estimators.latent import LatentEstimator
from latentia.estimators.priors import Priors
from latentia.estimators.summary import Findings, Grid
from latentia.families.base import Trait
from latentia.fitting.given import starting_title
from latentia.fitting.preparation import Prepared
from latentia.inputs.opening import Input, input_files
from latentia.inputs.sequences import open_sequences
from latentia.kernels.log_chains import filter_in_logs, walk
from latentia.models.emissions import Emissions
from latentia.models.hmm import ChainParameters, HiddenMarkovModel, sequence_bounds, stationary_distribution
from latentia.models.latent import LatentModel


class Forecast(NamedTuple):
    states: np.ndarray  # (sequences, steps, K) probabilities
    means: dict[str, np.ndarray]  # By column, or "column = level": (sequences, steps)


@stored
class HMM(LatentEstimator):
    """A hidden Markov model, trained by Baum-Welch. `docs/reference.md` describes every argument.

    Sequences are rows with `lengths`, as in hmmlearn, or a long frame in any row order. Results for rows
    come back in the input's order. Sequences are numbered in the order in which they first appear.

    Parameters
    ----------
    n_components, family, covariance_type : as in `Mixture`
    id, time : the columns that say which sequence a row belongs to, and where in it
    n_mix : each state emits a mixture of this many components
    init : starting values by name. A zero in `startprob` or `transmat` stays exactly zero.
    """

    _title = "Hidden Markov model"
    _noun = "state"
    _dirichlet_parts = ("startprob", "transmat")
    _model: HiddenMarkovModel

    id: Hashable | None
    time: Hashable | None
    n_mix: int
    startprob_: np.ndarray
    transmat_: np.ndarray

    def __init__(
        self,
        n_components: Any = 1,
        family: Any = "auto",
        covariance_type: str = "full",
        *,
        id: Hashable | None = None,
        time: Hashable | None = None,
        n_mix: int = 1,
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

    def fit(
        self, X: Any, y: Any = None, lengths: Any = None, sample_weight: Any = None, labels: Any = None
    ) -> Self:
        """`sample_weight` has one weight for each sequence. `labels` are known states, -1 where unknown."""
        return self._fit(self._open(X, _lengths(X, y, lengths), sample_weight, labels))

    def partial_fit(
        self, X: Any, y: Any = None, lengths: Any = None, sample_weight: Any = None, labels: Any = None
    ) -> Self:
        """Take one step of online EM on a batch of whole sequences. The first call runs the search."""
        return self._partial_fit(self._open(X, _lengths(X, y, lengths), sample_weight, labels))

    def fit_predict(
        self, X: Any, y: Any = None, lengths: Any = None, sample_weight: Any = None, labels: Any = None
    ) -> np.ndarray:
        self._fit(source := self._open(X, _lengths(X, y, lengths), sample_weight, labels))
        return self._paths(source)

    def predict(self, X: Any, lengths: Any = None) -> np.ndarray:
        """The most probable path (Viterbi)."""
        return self._paths(self._open(X, lengths))

    def decode(self, X: Any, lengths: Any = None) -> tuple[float, np.ndarray]:
        """The most probable path's log joint probability with the rows, and the path."""
        parameters, source = self._parameters(), self._open(X, lengths)
        return self._total(source, partial(self._model.best_joint, parameters))[0], self._paths(source)

    def predict_proba(self, X: Any, lengths: Any = None) -> np.ndarray:
        """Each state's probability given the whole sequence, (rows, K)."""
        parameters = self._parameters()
        return self._per_row(
            self._open(X, lengths),
            lambda block: self._model.responsibilities(parameters, block).T,
            (self.n_components_,),
            float,
        )

    def filter(self, X: Any, lengths: Any = None, *, previous: Any = None) -> np.ndarray:
        """Each state's probability given the rows so far, (rows, K).

        For live data, pass the last row of the previous result as `previous`, to go on from it.
        """
        filtered = self._filter(previous)
        return self._per_row(
            self._open(X, lengths), lambda block: np.exp(filtered(block)[0]), (self.n_components_,), float
        )

    def score_samples(self, X: Any, lengths: Any = None) -> np.ndarray:
        """Each row's log density given the earlier rows. They add up to the log-likelihood."""
        filtered, base = self._filter(None), self._model.emissions.log_base
        return self._per_row(
            self._open(X, lengths), lambda block: filtered(block)[1] + base(block), (), float
        )

    def forecast(self, X: Any, n_steps: int = 1, lengths: Any = None) -> Forecast:
        """The states' probabilities and the columns' means for the steps after each sequence's end."""
        filtered = self._filter(None)
        ends = self._blocks(self._open(X, lengths)).collect(
            lambda block: filtered(block)[0][sequence_bounds(block)[1:] - 1]
        )
        steps = [np.exp(np.concatenate(ends))]
        for _ in range(settings.whole_number("n_steps", n_steps, 1)):
            steps.append(steps[-1] @ self.transmat_)
        states = np.stack(steps[1:], axis=1)
        return Forecast(
            states,
            {trait.label: states @ trait.means for trait in self._traits(self._model, self._parameters())},
        )

    def log_likelihood(self, X: Any, lengths: Any = None, sample_weight: Any = None) -> float:
        return self._log_likelihood(self._open(X, lengths, sample_weight))[0]

    def score(self, X: Any, y: Any = None, lengths: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood per row. hmmlearn's `score` is our `log_likelihood`."""
        total, weight = self._log_likelihood(self._open(X, _lengths(X, y, lengths), sample_weight))
        return total / weight

    def aic(self, X: Any, lengths: Any = None) -> float:
        return self._information("aic", self._open(X, lengths))

    def bic(self, X: Any, lengths: Any = None) -> float:
        return self._information("bic", self._open(X, lengths))

    def icl(self, X: Any, lengths: Any = None) -> float:
        return self._information("icl", self._open(X, lengths))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """One sequence, in a table like the fitted one, and its states."""
        rng, chain = self._generator(random_state, n_samples), take(self._parameters(), 0)
        states = np.empty(n_samples, np.int64)
        walk(chain.startprob.cumsum(), chain.transmat.cumsum(axis=1), rng.random(n_samples), states)
        within = (rng.random((n_samples, 1)) > chain.mixing.cumsum(axis=1)[states, :-1]).sum(axis=1)
        return self._schema.decode(self._drawn_rows(states * self._model.n_mix + within, rng)), states

    @property
    def stationary_distribution_(self) -> np.ndarray:
        """The long-run share of time in each state, for a chain that begins as `startprob_` says."""
        return stationary_distribution(self._parameters())

    @property
    def dwell_times_(self) -> np.ndarray:
        """The expected number of steps in a stay. An absorbing state's is infinite."""
        with np.errstate(divide="ignore"):
            return 1 / (1 - np.diagonal(self._parameters().transmat[0]))

    def _resize(self, model: LatentModel, parameters: ChainParameters) -> None:
        super()._resize(model, parameters)
        self._counts = stationary_distribution(parameters)  # The training rows' shares no longer apply.

    def _open(self, X: Any, lengths: Any = None, sample_weight: Any = None, labels: Any = None) -> Input:
        return open_sequences(X, lengths, self.id, self.time, sample_weight, labels, self.n_jobs)

    def _paths(self, source: Input) -> np.ndarray:
        parameters = self._parameters()
        return self._per_row(source, lambda block: self._model.decode(parameters, block)[0], (), np.int64)

    def _verdicts(self, source: Input) -> dict[str, np.ndarray]:
        parameters, model, filtered = self._parameters(), self._model, self._filter(None)

        def verdict(block: Block) -> np.ndarray:
            path = model.decode(parameters, block)[0]
            chances = model.responsibilities(parameters, block)[path, np.arange(block.n_rows)]
            return np.array([path, chances, filtered(block)[1] + model.emissions.log_base(block)]).T

        found = self._per_row(source, verdict, (3,), float)
        return {"state": found[:, 0].astype(np.int64), "probability": found[:, 1], "log_density": found[:, 2]}

    def _filter(self, previous: Any) -> Callable[[Block], tuple[np.ndarray, np.ndarray]]:
        parameters = self._parameters()
        first = parameters.startprob[0]
        if previous is not None:
            previous = as_numbers(previous, "previous")
            if previous.shape not in (first.shape, (1, len(first))):
                raise InputError(
                    f"previous must be one row of filter's result, with {len(first)} probabilities"
                )
            probabilities(first.shape).check(previous.ravel(), "previous")
            first = previous.ravel() @ parameters.transmat[0]
        return lambda block: filter_in_logs(
            self._model.log_densities(parameters, block),
            first,
            parameters.transmat[0],
            sequence_bounds(block),
        )

    def _new_model(
        self, emissions: Emissions, n_components: int, priors: Priors, **shared: Any
    ) -> HiddenMarkovModel:
        model = HiddenMarkovModel(
            emissions,
            n_components,
            n_mix=settings.whole_number("n_mix", self.n_mix, 1),
            imagined_firsts=priors.pseudo_counts("startprob", (n_components,)),
            imagined_transitions=priors.pseudo_counts("transmat", (n_components, n_components)),
            **shared,
        )
        # The model reads its structural zeros from these before any start is made.
        check_all(model.chain_domains, model.given, starting_title)
        return model

    def _traits(self, model: Any, parameters: Any) -> list[Trait]:
        mixing = parameters.mixing[0]

        def by_state(trait: Trait) -> Trait:
            means, deviations = trait.means.reshape(mixing.shape), trait.deviations.reshape(mixing.shape)
            mean = np.vecdot(mixing, means)
            return trait._replace(
                means=mean,
                deviations=np.sqrt(np.vecdot(mixing, deviations**2 + (means - mean[:, None]) ** 2)),
            )

        return [
            by_state(trait) for trait in model.emissions.traits(take(parameters, 0).emissions, mixing.size)
        ]

    def _remarks(self, model: Any, parameters: Any, statistics: Any, prepared: Prepared) -> list[str]:
        remarks = super()._remarks(model, parameters, statistics, prepared)
        if model.n_components > 1 and not statistics.transitions.any() and "transmat" not in model.fixed:
            remarks.append(
                "Every sequence has length 1, so the transitions are unidentified. "
                "The rest is a mixture's answer."
            )
        return remarks

    def _findings(self) -> Findings:
        findings, shown = super()._findings(), range(min(self.n_components_, 12))
        rows = [
            [
                str(k),
                *(f"{self.transmat_[k][to]:.3f}" for to in shown),
                f"{stay:,.1f} steps" if stay < 1e9 else "for ever",
            ]
            for k, stay in zip(shown, self.dwell_times_, strict=False)
        ]
        chain = Grid("Chance of the next state", ["from", *(f"to {k}" for k in shown), "a stay lasts"], rows)
        return replace(findings, grids=[*findings.grids[:2], chain, *findings.grids[2:]])


def _lengths(X: Any, second: Any, lengths: Any) -> Any:
    """The second argument is `y` to scikit-learn and `lengths` to hmmlearn. Its size tells which."""
    if lengths is not None or second is None:
        return lengths
    second = np.asarray(second)
    if not hasattr(X, "shape") and input_files(X):
        return second
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    are_single_steps = second.dtype.kind in "iu" and (second == 1).all()
    return None if second.shape[:1] == shape[:1] and not are_single_steps else second
