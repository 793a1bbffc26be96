"""The predict command: the saved model decides what kind of input it is given."""

from argparse import Namespace
from importlib import import_module

import latentia
from latentia.cli.outcome import Outcome
from latentia.core.errors import InputError

#: For each kind of model: an attribute that marks it, its module and function, and its own options.
_KINDS: tuple[tuple[str, str, str, set[str]], ...] = (
    ("apply_stack", "vision", "track", {"video"}),
    ("smoothness_", "vision", "segment", {"overlay", "smoothness"}),
    ("top_words", "texts", "predict", {"text"}),
    ("families_", "tabular", "predict", set()),
)


def predict(arguments: Namespace) -> Outcome:
    model = latentia.load(arguments.saved)
    for mark, module, function, options in _KINDS:
        if hasattr(model, mark):
            for option in {"video", "overlay", "smoothness", "text"} - options:
                if getattr(arguments, option) is not None:
                    raise InputError(f"--{option} does not apply to the model in {arguments.saved}")
            return getattr(import_module(f"latentia.cli.{module}"), function)(arguments, model)
    raise InputError(f"The command cannot apply a {type(model).__name__}. Use latentia.load in Python")
