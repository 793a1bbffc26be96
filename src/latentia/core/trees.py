"""Parameters and statistics are trees: dataclasses, tuples, lists and dicts with arrays as leaves.

Inside the engine every leaf has a leading axis of runs, so that many starts climb for the price of
one trip through Python.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

import numpy as np


class Record(Protocol):
    """An instance of any dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


#: A tree whose layout only its own model or family knows.
ArrayTree: TypeAlias = (
    np.ndarray | np.generic | float | Record | Sequence["ArrayTree"] | Mapping[str, "ArrayTree"] | None
)
#: A tree that comes back in the layout that it had.
Tree = TypeVar("Tree")


_LEAVES = (np.ndarray, float, int, np.generic)


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching leaves of trees of one shape."""
    if isinstance(tree, _LEAVES):
        return function(tree, *others)
    if others:
        return map_children(partial(map_leaves, function), tree, *others)
    return _rebuilt(
        tree,
        [
            function(child) if type(child) is np.ndarray else map_leaves(function, child)
            for child in _children(tree)
        ],
    )


def map_children(function: Callable[..., object], tree: Tree, *others: Any) -> Tree:
    if isinstance(tree, dict):
        others = tuple([other[key] for key in tree] for other in others)
    return _rebuilt(tree, list(map(function, _children(tree), *map(_children, others))))


def leaves(tree: object) -> list[Any]:
    if isinstance(tree, _LEAVES):
        return [tree]
    found: list[Any] = []
    for child in _children(tree):
        found += [child] if type(child) is np.ndarray else leaves(child)
    return found


def _children(tree: object) -> Iterable[Any]:
    if isinstance(tree, (tuple, list)):
        return tree
    if hasattr(tree, "__dataclass_fields__"):
        return vars(tree).values()
    if tree is None or isinstance(tree, dict):
        return tree.values() if tree else ()
    raise TypeError(
        "Parameters and statistics hold arrays and numbers in dataclasses, tuples and dicts, "
        f"not {type(tree).__name__}"
    )


def _rebuilt(like: Any, children: list[object]) -> Any:
    kind = type(like)
    if kind is tuple or kind is list:
        return kind(children)
    if like is None or isinstance(like, dict):
        return like and dict(zip(like, children, strict=True))
    return kind(*children)


def take(tree: Tree, runs: int | slice | list[int] | np.ndarray) -> Tree:
    return map_leaves(itemgetter(np.asarray(runs) if isinstance(runs, list) else runs), tree)


def with_runs(tree: Tree, runs: np.ndarray, new: Tree) -> Tree:
    """A copy in which these runs are those of `new`."""

    def put(leaf: np.ndarray, own: np.ndarray) -> np.ndarray:
        leaf = leaf.copy()
        leaf[runs] = own
        return leaf

    return map_leaves(put, tree, new)


def stack(trees: Sequence[Tree]) -> Tree:
    """Give single trees an axis of runs."""
    return map_leaves(lambda *same: np.array(same, dtype=float), *trees)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return map_leaves(lambda *same: np.concatenate(same), *trees)


def choose(first: np.ndarray, tree: Tree, other: Tree) -> Tree:
    """Take from `tree` where `first` is true, and from `other` elsewhere. `first` spans leading axes."""
    return map_leaves(lambda a, b: np.where(first[(..., *[None] * (a.ndim - first.ndim))], a, b), tree, other)


def flatten(tree: object) -> np.ndarray:
    """One row of numbers for each run."""
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves(tree)], axis=1)


def unflatten(rows: np.ndarray, like: Tree) -> Tree:
    end = 0

    def cut(leaf: np.ndarray) -> np.ndarray:
        nonlocal end
        start, end = end, end + leaf.size // len(leaf)
        return rows[:, start:end].reshape(leaf.shape)

    return map_leaves(cut, like)


def named_leaves(tree: object, name: str = "") -> dict[str, np.ndarray]:
    """In the order of `leaves`, each by the fields, keys and places that lead to it: "emissions.0.mean"."""
    if isinstance(tree, _LEAVES):
        return {name: np.asarray(tree)}
    children = list(_children(tree))
    keys: Iterable[object] = range(len(children))
    if children and not isinstance(tree, (tuple, list)):
        keys = tree if isinstance(tree, dict) else vars(tree)
    found: dict[str, np.ndarray] = {}
    for key, child in zip(keys, children, strict=True):
        found |= named_leaves(child, f"{name}.{key}" if name else str(key))
    return found


def with_leaves(like: Tree, named: Mapping[str, np.ndarray]) -> Tree:
    """Undo `named_leaves`, for a tree with the layout of `like`."""
    names = iter(named_leaves(like))
    return map_leaves(lambda _: named[next(names)], like)


def run_by_run(function: Callable[..., object], *trees: ArrayTree) -> Any:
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
