"""What every estimator shares: scikit-learn's conventions, and a fit published as attributes."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from latentia.core.documentation import documented
from latentia.core.errors import FitWarning
from latentia.core.saving import Saveable
from latentia.core.types import Seed
from latentia.estimators import glossary
from latentia.estimators.findings import ending
from latentia.estimators.summary import Findings, Summary
from latentia.models.fitted.diagnostics import Diagnostics

# What a pipeline or a search hangs on its steps.
_SCIKIT_LEARNS_OWN = {"_parent_callback_ctx", "_skl_callbacks", "_metadata_request"}


@documented(setup=glossary.MIXTURE_SETUP)
class Estimator(Saveable, BaseEstimator):
    random_state: Seed

    history_: np.ndarray
    n_iter_: int
    n_passes_: int
    log_likelihood_: float
    converged_: bool
    stop_reason_: str
    notes_: list[str]

    _published: frozenset[str] = frozenset()  # The attributes that stand for the fit.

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

    def _keep(self, arguments: dict[str, object]) -> None:
        """Store the constructor's arguments untouched, as scikit-learn's `clone` needs."""
        self.__dict__.update({name: value for name, value in arguments.items() if value is not self})

    def _publish(self, attributes: Mapping[str, object]) -> None:
        self.__dict__.update(attributes, _published=self._published.union(attributes, ["_published"]))

    def _publish_diagnostics(self, diagnostics: Diagnostics) -> None:
        attributes = {
            "converged_": diagnostics.converged,
            "stop_reason_": diagnostics.stop_reason,
            "n_iter_": diagnostics.n_iter,
            "n_passes_": diagnostics.n_passes,
            "log_likelihood_": diagnostics.log_likelihood,
            "history_": None if diagnostics.history is None else diagnostics.history.copy(),
            "notes_": list(diagnostics.notes),
        }
        self._publish({name: value for name, value in attributes.items() if value is not None})

    def _edited_diagnostics(self, diagnostics: Diagnostics) -> Diagnostics:
        """As the attributes now stand, such as with a note that the user has added."""
        return replace(
            diagnostics,
            converged=bool(getattr(self, "converged_", diagnostics.converged)),
            n_iter=int(getattr(self, "n_iter_", diagnostics.n_iter)),
            notes=tuple(map(str, self.notes_)),
        )

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name in self._published]:
            del self.__dict__[name]

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first")

    def _fitted_names(self) -> frozenset[str]:
        return self._published | _SCIKIT_LEARNS_OWN

    def _saved_arguments(self) -> dict[str, object]:
        arguments = super()._saved_arguments()
        if arguments.get("device") is not None:  # It may be torch's own object.
            arguments["device"] = str(arguments["device"])
        return arguments

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._findings().html()} if self.__sklearn_is_fitted__() else bundle

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._published)


def warn_of(diagnostics: Diagnostics, max_iter: int) -> None:
    """A fit's notes, and that it did not converge. For a method that `fit` calls."""
    for note in diagnostics.notes:
        warnings.warn(note, FitWarning, stacklevel=4)
    if not diagnostics.converged and max_iter:
        warnings.warn(ending(diagnostics), ConvergenceWarning, stacklevel=4)
