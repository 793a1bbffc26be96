"""Parameters and statistics are trees: dataclasses, tuples, lists and dicts with arrays as leaves.

Inside the engine every leaf has a leading axis of runs, so that many starts climb for the price of
one trip through Python.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

Tree = TypeVar("Tree")


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching leaves of trees of one shape."""
    if isinstance(tree, np.ndarray | float | int | np.generic):
        return function(tree, *others)
    return map_children(lambda *children: map_leaves(function, *children), tree, *others)


def map_children(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    kind = type(tree)
    if hasattr(kind, "__dataclass_fields__"):
        return kind(*map(function, vars(tree).values(), *[vars(other).values() for other in others]))
    if isinstance(tree, tuple | list):
        children = map(function, tree, *others)
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    if isinstance(tree, dict):
        return {key: function(child, *[other[key] for other in others]) for key, child in tree.items()}
    if tree is None:
        return None
    raise TypeError(
        f"Parameters and statistics hold arrays and numbers in dataclasses, tuples and dicts, not {kind.__name__}"
    )


def leaves(tree: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    map_leaves(lambda leaf: found.append(leaf) or leaf, tree)  # type: ignore[func-returns-value]
    return found


def take(tree: Tree, runs: Any) -> Tree:
    return map_leaves(lambda leaf: leaf[runs], tree)


def stack(trees: Sequence[Tree]) -> Tree:
    """Give single trees an axis of runs."""
    return map_leaves(lambda *same: np.array(same, dtype=float), *trees)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return map_leaves(lambda *same: np.concatenate(same), *trees)


def choose(first: np.ndarray, tree: Tree, other: Tree) -> Tree:
    """Take from `tree` where `first` is true, and from `other` elsewhere. `first` spans leading axes."""
    return map_leaves(lambda a, b: np.where(first[(..., *[None] * (a.ndim - first.ndim))], a, b), tree, other)


def flatten(tree: Any) -> np.ndarray:
    """One row of numbers for each run."""
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves(tree)], axis=1)


def unflatten(rows: np.ndarray, like: Tree) -> Tree:
    end = 0

    def cut(leaf: np.ndarray) -> np.ndarray:
        nonlocal end
        start, end = end, end + leaf.size // len(leaf)
        return rows[:, start:end].reshape(leaf.shape)

    return map_leaves(cut, like)


def run_by_run(function: Callable[..., Any], *trees: Any) -> Any:
    """Call a user's function on each run. A run on which it refuses the numbers gets NaN, unless all do."""
    results, refusals = {}, []
    for run in range(n_runs := len(leaves(trees)[0])):
        try:
            results[run] = function(*take(trees, run))
        except (ValueError, ArithmeticError) as error:  # NumPy's LinAlgError is a ValueError.
            refusals.append(error)
    if not results:
        raise refusals[0]
    failed = map_leaves(lambda leaf: np.full(np.shape(leaf), np.nan), next(iter(results.values())))
    return stack([results.get(run, failed) for run in range(n_runs)])
