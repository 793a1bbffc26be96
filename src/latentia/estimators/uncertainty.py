"""Bootstrap standard errors and intervals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from latentia.core.errors import InputError
from latentia.estimators.pooling import tails
from latentia.estimators.summary import TextTable, figure

_MOST_SHOWN = 40  # Of each parameter's numbers.


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """What `bootstrap` found. Arrays are by parameter name, in the shapes of the estimator's attributes.

    Attributes
    ----------
    estimates, standard_errors : dict of ndarrays
        The fitted values, and their standard deviations over the refits.
    intervals : dict of pairs of ndarrays
        The lower and the upper percentiles.
    replicates : dict of ndarrays of shape (n_replicates, ...)
        Every refit.
    level : float
        The intervals' coverage.
    terms : dict of lists of str
        For coefficients, what those along the last axis multiply.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> X = np.random.default_rng(0).normal(size=(100, 1))
    >>> found = latentia.Mixture(1).fit(X).bootstrap(X, random_state=0)
    >>> found.standard_errors["means"].round(1).tolist(), found.replicates["means"].shape
    ([[0.1]], (200, 1, 1))
    """

    estimates: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    intervals: dict[str, tuple[np.ndarray, np.ndarray]]
    replicates: dict[str, np.ndarray]
    level: float
    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        rows = []
        for name, estimate in self.estimates.items():
            for cell in islice(np.ndindex(estimate.shape), _MOST_SHOWN):
                error, (low, high) = self.standard_errors[name][cell], self.intervals[name]
                rows.append(
                    [
                        f"{name}{list(cell)}"
                        + (f" {self.terms[name][cell[-1]]}" if name in self.terms else ""),
                        *(
                            figure(float(number), float(error))
                            for number in (estimate[cell], error, low[cell], high[cell])
                        ),
                    ]
                )
        return TextTable(
            f"Bootstrap, with {self.level:.0%} intervals",
            ["parameter", "estimate", "error", "low", "high"],
            rows,
        ).text()


def bootstrap(
    estimates: dict[str, np.ndarray], refits: Iterable[dict[str, np.ndarray]], n_replicates: int, level: float
) -> Bootstrap:
    low, high = tails(level)
    found = list(refits)
    if len(found) < n_replicates:
        raise InputError(
            "Most refits to reweighted rows collapse: the data does not support so many components"
        )
    stacked = {name: np.array([own[name] for own in found]) for name in estimates}
    return Bootstrap(
        estimates,
        {name: values.std(axis=0, ddof=1) for name, values in stacked.items()},
        {
            name: (np.quantile(own, low, axis=0), np.quantile(own, high, axis=0))
            for name, own in stacked.items()
        },
        stacked,
        level,
    )
