"""Run a command, and turn what goes wrong into one line."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from threading import current_thread, main_thread

from latentia.cli.arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        from latentia.cli import outcome

        outcome.check_paths(arguments)
        module, function = arguments.run.split(":")
        with _ending_like_ctrl_c(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            found = getattr(import_module(f"latentia.cli.{module}"), function)(arguments)
            outcome.deliver(found, arguments, caught)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        pass
    # Arrow raises the last for a type that it cannot convert or write.
    except (ValueError, OSError, ImportError, MemoryError, NotImplementedError) as error:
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
    finally:
        _drop_unprinted()
    return 0


@contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """So that `kill` and a closed terminal leave no drafts behind."""
    names = ("SIGTERM", "SIGHUP") if current_thread() is main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # Not under nohup.
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _drop_unprinted() -> None:
    """If standard output takes no more, Python would try again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
