"""The arguments that every fit shares, checked once."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real

import numpy as np

from latentia.core.errors import InputError
from latentia.core.types import MAX_COMPONENTS, Counts, Seed, Starts
from latentia.engine.stopping import Stopping


def stopping_from(tol: object, param_tol: object, max_iter: object) -> Stopping:
    return Stopping(
        None if tol is None else number("tol", tol),
        None if param_tol is None else number("param_tol", param_tol),
        whole_number("max_iter", max_iter, 0),
    )


def starts_from(n_init: object) -> Starts:
    return (
        "auto"
        if isinstance(n_init, str) and n_init == "auto"
        else whole_number('n_init, unless "auto",', n_init, 1)
    )


def component_counts(n_components: Counts) -> list[int] | None:
    """None for "auto"."""
    if isinstance(n_components, str) and n_components == "auto":
        return None
    listed: Sequence[object] | np.ndarray = (
        n_components if isinstance(n_components, range | list | tuple | np.ndarray) else [n_components]
    )
    counts = [
        int(k)
        for k in listed[: MAX_COMPONENTS + 1]
        if isinstance(k, Integral) and 1 <= int(k) <= MAX_COMPONENTS
    ]
    if not 0 < len(counts) == len(listed) <= MAX_COMPONENTS:
        raise InputError(
            'n_components must be "auto", '
            f"a whole number from 1 to {MAX_COMPONENTS:,} or a range of them, not {n_components!r}"
        )
    return sorted(set(counts))


def generator_from(random_state: Seed) -> np.random.Generator:
    """None takes fresh entropy, and leaves NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**63))
    return np.random.default_rng(
        None if random_state is None else whole_number("random_state", random_state, 0)
    )


def number(name: str, value: object, *, above_zero: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (above_zero and not value):
        raise InputError(f"{name} must be a number {'above' if above_zero else 'from'} 0, not {value!r}")
    return float(value)


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
