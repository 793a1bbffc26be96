"""The predict command: the saved model decides what kind of input it is given."""

from argparse import Namespace
from pathlib import Path

import latentia
from latentia.cli.outcome import Outcome
from latentia.core.errors import InputError

_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def predict(arguments: Namespace) -> Outcome:
    model = latentia.load(arguments.saved)
    kind = type(model).__name__
    if kind == "BackgroundModel" or Path(arguments.input).suffix.lower() in _IMAGES:
        from latentia.cli import vision

        return (
            vision.track(arguments, model) if kind == "BackgroundModel" else vision.segment(arguments, model)
        )
    if kind in ("LDA", "PLSA"):
        from latentia.cli import texts

        return texts.predict(model, arguments)
    if not hasattr(model, "families_"):
        raise InputError(
            f"{arguments.saved} holds a {kind}, which the command cannot apply. Use latentia.load in Python"
        )
    from latentia.cli import tabular

    return tabular.predict(model, arguments)
