"""Run a command, and turn what goes wrong into one line."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from latentia.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        from latentia.cli import outcome

        outcome.check_paths(arguments)
        module, function = arguments.run.split(":")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            found = getattr(import_module(f"latentia.cli.{module}"), function)(arguments)
            outcome.deliver(found, arguments, caught)
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ImportError, MemoryError) as error:
        cause = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else str(error)
        )
        print("latentia: error:", " ".join(cause.split()) or "there is not enough memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("latentia: interrupted", file=sys.stderr)
        return 130
    return 0
