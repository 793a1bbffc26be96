"""EM by hand, for learning and debugging. It keeps every row's responsibilities, so it suits small tables."""

from typing import Self

import numpy as np
from scipy.special import logsumexp, rel_entr, xlogy

from latentia.backends.numba.backend import evaluate
from latentia.core.block import join
from latentia.core.documentation import documented
from latentia.core.domains import non_negative
from latentia.core.errors import InputError
from latentia.core.trees import take
from latentia.inputs.opening import Input
from latentia.models.fitted.mixture import FittedMixture

_SETUP = """
>>> import latentia
>>> X = [[0.1], [0.9], [1.3], [4.2], [5.0], [5.3], [6.1]]
>>> steps = latentia.Mixture(2, init={"means": [1, 2]}).stepper(X)
"""


@documented(setup=_SETUP)
class Stepper:
    """EM one step at a time. A mixture's `stepper(X)` makes one, just after an E-step.

    At every moment log_likelihood = lower_bound + kl, and lower_bound = q + entropy. An E-step makes `kl`
    zero and leaves the likelihood alone. An M-step raises `q`, and opens the gap again.

    Parameters
    ----------
    fitted : FittedMixture
        Where to start: a mixture's `model_`.
    source : Input
        The rows, from the mixture's `read`.

    Attributes
    ----------
    responsibilities : ndarray of shape (n_rows, n_components)
        What the next M-step uses. You may replace them by your own.

    Examples
    --------
    >>> import latentia
    >>> steps = latentia.Mixture(2, random_state=0).stepper([[0.1], [0.9], [1.3], [4.2], [5.0], [6.1]])
    >>> steps.responsibilities.shape
    (6, 2)
    """

    def __init__(self, fitted: FittedMixture, source: Input) -> None:
        if fitted.schema.covariates or fitted.schema.is_grouped:
            raise InputError(
                "The stepper is for independent rows with one set of shares, not covariates or groups"
            )
        self._parameters, self._model = fitted.parameters, fitted.model
        self._block = join(fitted.blocks(source).collect(lambda block: block))
        self._evaluate()
        self.e_step()

    def e_step(self) -> Self:
        """Set the responsibilities to the posterior under the current parameters.

        Returns
        -------
        self

        Examples
        --------
        >>> abs(steps.m_step().e_step().kl) < 1e-9
        True
        """
        self.responsibilities = np.exp(self._log_posterior)
        return self

    def m_step(self) -> Self:
        """Maximize Q for the current responsibilities, which you may have replaced by your own.

        Returns
        -------
        self

        Examples
        --------
        >>> before = steps.q
        >>> steps.m_step().q > before
        True
        """
        shares = non_negative(self._joint.shape).check(self.responsibilities, "responsibilities")
        weights = np.ascontiguousarray(shares.T * self._block.row_weights)[None]
        statistics = self._model.statistics_of(self._densities, self._totals(weights))
        with np.errstate(all="ignore"):
            self._parameters = self._model.maximize(statistics, self._parameters)
        self._evaluate()
        return self

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The current parameters, by name."""
        return self._model.named(take(self._parameters, 0))

    @property
    def log_likelihood(self) -> float:
        """At the current parameters."""
        return self._total(logsumexp(self._joint, axis=1, keepdims=True))

    @property
    def q(self) -> float:
        """The expected complete-data log-likelihood."""
        return self._total(self.responsibilities * self._joint)

    @property
    def entropy(self) -> float:
        """Of the responsibilities."""
        return -self._total(xlogy(self.responsibilities, self.responsibilities))

    @property
    def lower_bound(self) -> float:
        """The evidence lower bound."""
        return self.q + self.entropy

    @property
    def kl(self) -> float:
        """KL(responsibilities || the posterior under the current parameters)."""
        return self._total(rel_entr(self.responsibilities, 1) - self.responsibilities * self._log_posterior)

    def __repr__(self) -> str:
        return f"log-likelihood {self.log_likelihood:.6f} = bound {self.lower_bound:.6f} + KL {self.kl:.6f}"

    def _evaluate(self) -> None:
        self._densities = self._model.densities(self._parameters, self._block.missing_columns())
        joint, self._totals = evaluate(self._block, self._densities)
        self._joint = (joint[0] + self._model.emissions.log_base(self._block)).T
        self._log_posterior = self._joint - logsumexp(self._joint, axis=1, keepdims=True)

    def _total(self, by_row_and_component: np.ndarray) -> float:
        return float(self._block.row_weights @ by_row_and_component.sum(axis=1))
