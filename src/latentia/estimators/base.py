"""What every estimator shares: scikit-learn's conventions, saving, and the account of a run."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError
from latentia.core.files import FilePath
from latentia.core.storage import Saveable
from latentia.core.threads import serial_blas
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.engine.progress import showing_progress
from latentia.engine.state import Run, Stop
from latentia.estimators import glossary
from latentia.estimators.summary import Findings, Summary, plural


@documented(glossary.ARGUMENTS, setup=glossary.MIXTURE_SETUP)
class Estimator(Saveable, BaseEstimator, ABC):
    tol: float | None
    param_tol: float | None
    max_iter: int
    accelerate: bool
    verbose: int | None
    forgetting: float

    history_: np.ndarray
    n_iter_: int
    n_passes_: int
    log_likelihood_: float
    converged_: bool
    stop_reason_: str
    notes_: list[str]

    @abstractmethod
    def _findings(self) -> Findings: ...

    def summary(self) -> Summary:
        """What was found, in the data's own names and units.

        Returns
        -------
        str
            It shows as itself at a prompt, and as tables in a notebook. `findings` holds its parts.

        Examples
        --------
        >>> print(model.summary().splitlines()[0])
        Mixture: 2 components
        """
        self._require_fit()
        return Summary.of(self._findings())

    def save(self, path: FilePath) -> None:
        """Write the model to one file, which `latentia.load` reads. It holds no code and no rows.

        Examples
        --------
        >>> model.save("model.latentia")
        >>> latentia.load("model.latentia").n_components_
        2
        """
        self._require_fit()
        super().save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | ({"device": str(self.device)} if getattr(self, "device", None) else {})

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._findings().html()} if self.__sklearn_is_fitted__() else bundle

    def _keep(self, arguments: dict[str, object]) -> None:
        """Store the constructor's arguments untouched, as scikit-learn's `clone` needs."""
        self.__dict__.update({name: value for name, value in arguments.items() if value is not self})

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first")

    @contextmanager
    def _engine(self) -> Iterator[Engine]:
        stopping = settings.stopping_from(self.tol, self.param_tol, self.max_iter)
        with serial_blas(), showing_progress(self.verbose) as progress:
            yield Engine(stopping, bool(self.accelerate), progress)

    @property
    def _forgetting(self) -> float:
        forgetting = settings.number("forgetting", self.forgetting)
        if forgetting >= 1:
            raise InputError(f"forgetting must be below 1, not {forgetting}")
        return forgetting

    def _record_online_step(self, log_likelihood: float) -> None:
        self.log_likelihood_, self.history_ = log_likelihood, np.append(self.history_[-999:], log_likelihood)
        self.n_iter_, self.n_passes_ = self.n_iter_ + 1, self.n_passes_ + 2
        self.converged_, self.stop_reason_ = False, "online"

    def _record(self, run: Run, notes: Sequence[str]) -> None:
        self.history_ = run.trace[1:]
        self.n_iter_ = run.n_steps
        self.converged_ = run.converged
        self.stop_reason_ = run.stop_reason
        self.notes_ = list(notes)

    def _warn(self) -> None:
        for note in self.notes_:
            warnings.warn(note, FitWarning, stacklevel=4)
        if not self.converged_ and self.max_iter:
            warnings.warn(self._ending(), ConvergenceWarning, stacklevel=4)

    def _ending(self) -> str:
        steps = plural(self.n_iter_, "step")
        if self.converged_:
            return f"Converged after {steps}." if self.n_iter_ else "The parameters were given."
        return {
            Stop.MAX_ITER.name.lower(): f"Did not converge: stopped at max_iter, after {steps}.",
            Stop.OBJECTIVE_FELL.name.lower(): f"Did not converge: the objective fell after {steps}.",
            Stop.OUTRUN.name.lower(): f"Stopped after {steps}, too far behind the best candidate to win.",
            "online": f"Updated online, by {steps}.",
        }[self.stop_reason_]
