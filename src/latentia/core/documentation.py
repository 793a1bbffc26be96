"""numpydoc in which the arguments that many functions share are written once.

A docstring lists only the arguments that are its own. `documented` adds the others from glossaries, in the
signature's order, and puts the lines that a class's examples all need in front of each.
"""

import inspect
import re
from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

SHARED = """
random_state : int, Generator or RandomState
    Makes the result repeat. NumPy's global state is never used.
n_jobs : int
    Threads; all cores by default. Results do not depend on it.
verbose : int
    1 shows a progress bar and 0 none. None shows one on a terminal after two seconds.
tol : float
    Stop when the objective per row changes less than this. None stops within 1e-3 of the optimum's total,
    and 0 runs all of `max_iter`.
param_tol : float
    Also stop when no standardised parameter moves this far.
max_iter : int
    The most accepted steps in one run.
accelerate : bool
    False gives textbook EM's iterates.
n_init : int or "auto"
    "auto" searches for the best optimum. A number runs just that many starts.
forgetting : float
    The least share of each batch in `partial_fit`, from 0 to below 1.
y : None
    Ignored. scikit-learn's pipelines pass it.
"""


def documented(*glossaries: str, attributes: str = "", setup: str = "") -> Callable[[Documented], Documented]:
    """Complete a function's docstring, or those of a class and its public methods. Later glossaries win."""
    glossary = {name: entry for text in (SHARED, *glossaries) for name, entry in _entries(text).items()}

    def complete(target: Documented) -> Documented:
        if not isinstance(target, type):
            target.__doc__ = _completed(target.__doc__, target, glossary, "", setup)
            return target
        if "__init__" in vars(target):
            target.__doc__ = _completed(target.__doc__, target, glossary, attributes, "")
        for name, member in vars(target).items():
            function = getattr(member, "__func__", member)
            if isinstance(function, FunctionType) and not name.startswith("_"):
                function.__doc__ = _completed(function.__doc__, function, glossary, "", setup)
        return target

    return complete


def _completed(
    text: str | None, target: Callable[..., object], glossary: dict[str, str], attributes: str, setup: str
) -> str | None:
    if text is None:  # Under python -OO.
        return None
    summary, *parts = re.split(r"\n\n(\w+)\n-{4,}\n", inspect.cleandoc(text))
    own = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = glossary | _entries(own.pop("Parameters", ""))
    arguments = [
        own for own in inspect.signature(target).parameters.values() if own.name not in ("self", "cls")
    ]
    sections = {"Parameters": "\n".join(_with_default(entries[own.name], own) for own in arguments), **own}
    if attributes:
        sections["Attributes"] = f"{own.get('Attributes', '')}\n{attributes.strip()}".strip()
    if "Examples" in own:
        sections["Examples"] = f"{setup.strip()}\n{sections.pop('Examples')}".strip()
    return "\n\n".join(
        [summary, *(f"{title}\n{'-' * len(title)}\n{body}" for title, body in sections.items() if body)]
    )


def _entries(text: str) -> dict[str, str]:
    """By name: a line with the name and the type, and the indented lines below it."""
    return {found[1]: found[0] for found in re.finditer(r"(?m)^\**(\w+)(?: : .*)?(?:\n {4}.*)+", text)}


def _with_default(entry: str, argument: inspect.Parameter) -> str:
    if argument.default is argument.empty:
        return entry
    return entry.replace(
        "\n", ", optional\n" if argument.default is None else f", default={argument.default!r}\n", 1
    )
