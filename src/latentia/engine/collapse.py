"""Collapse in a model that the user wrote, which has no floor or count of rows to show it.

A component that has shrunk onto a few rows stops only when rounding error is all that is left of its
spread. The objective then hangs on the last digits of the numbers, which at a healthy optimum it does not.
"""

import numpy as np

from latentia.core.protocols import D, Model, P, S
from latentia.core.trees import Tree, flatten, take, unflatten
from latentia.engine.state import State
from latentia.engine.stopping import row_unit

N_PROBES = 5  # No nudge, and two random ones each way: one way may take a collapsed variance below zero.
_NUDGE = 1e-14  # Far above one rounding error. More would also catch healthy fits to data far from zero.
_NOTICEABLE = 0.05  # Of the objective. A numerical M-step varies by less, and a collapsed component by more.


def rests_on_rounding(model: Model[P, S, D], data: D, state: State[P, S], run: int, fall: float) -> bool:
    """Whether nudging one run's numbers changes its next step noticeably, or explains the `fall` it took."""
    statistics, previous = take((state.statistics, state.parameters), [run] * N_PROBES)
    try:
        parameters = model.maximize(_nudged(statistics), previous)
        objectives = model.expect(_nudged(parameters, inward=True), data)[0]
    except (ValueError, ArithmeticError):
        return True
    is_finite = np.isfinite(objectives)
    if not is_finite[0] or (fall and not is_finite.all()):
        return True
    noticeable = min(_NOTICEABLE * row_unit(data), fall / 10 or np.inf)
    return bool(np.ptp(objectives[is_finite]) > noticeable)


def _nudged(tree: Tree, inward: bool = False) -> Tree:
    """`inward` is toward zero only, so that no probability passes 1."""
    numbers = flatten(tree)
    one_way = _NUDGE * np.random.default_rng(0).uniform(-1, 1, (N_PROBES // 2, numbers.shape[1]))
    shares = np.concatenate([0 * one_way[:1], one_way, -one_way])
    moved = numbers * (1 - np.abs(shares) if inward else 1 + shares)
    # Whole numbers stay, as they may be counts or codes that the user's code relies on.
    return unflatten(np.where(numbers == np.rint(numbers), numbers, moved), tree)
