"""What a command found, and how it reaches the user: files first, then standard output."""

import json
import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from latentia.core.files import check_outputs
from latentia.estimators.summary import Findings, printable


@dataclass(frozen=True)
class Outcome:
    findings: Findings
    facts: dict[str, object]  # For --json.
    model: Any = None
    write: Callable[[str], None] | None = None  # The results, to the path given by -o.
    prints_rows: bool = False  # Whether the results go to standard output when there is no -o.
    pictures: Callable[[], Iterable[Any]] = list
    reword: Callable[[str], str] = str  # Puts the library's row numbers in the file's terms.


def check_paths(arguments: Namespace) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""

    def given(*names: str) -> list[str]:
        return [path for name in names if (path := getattr(arguments, name, None)) not in (None, "-")]

    files = ("model", "report", "overlay", "video", "checkpoint")
    if dashed := [name for name in files if getattr(arguments, name, None) == "-"]:
        raise ValueError(f"--{dashed[0]} needs the name of a file")
    if not all(path.lower().endswith((".html", ".htm")) for path in given("report")):
        raise ValueError(f"A report is a web page: end the name {arguments.report} with .html")
    check_outputs(given("output", *files), [arguments.input, *given("saved", "scribbles")])
    if arguments.json and arguments.output == "-":
        raise ValueError("--json and -o - both need standard output. Give -o a file")


def deliver(outcome: Outcome, arguments: Namespace, caught: Sequence[warnings.WarningMessage]) -> None:
    output = arguments.output or ("-" if outcome.prints_rows and not arguments.json else None)
    if output and output != "-" and outcome.write:
        outcome.write(output)
    if getattr(arguments, "report", None):
        from latentia.report import write_report

        title = "standard input" if arguments.input == "-" else Path(arguments.input).resolve().name
        findings = replace(outcome.findings, notes=_notes(outcome, caught))
        with warnings.catch_warnings(action="ignore"):  # Those of drawing are no notes on the fit.
            write_report(arguments.report, title, findings, outcome.pictures())
    if getattr(arguments, "model", None):  # The last file, so that a run that fails replaces no model.
        outcome.model.save(arguments.model)
    try:
        if output == "-" and outcome.write:
            outcome.write(output)
    finally:  # The notes matter even if the rows' reader has gone.
        notes = _notes(outcome, caught)
        for note in notes:
            print("latentia: note:", printable(note), file=sys.stderr)
    if arguments.json:
        print(json.dumps(_plain(outcome.facts | {"notes": notes}), allow_nan=False))
    elif output != "-":
        text = replace(outcome.findings, notes=()).text()
        print(
            text.encode(sys.stdout.encoding or "utf-8", "backslashreplace").decode(
                sys.stdout.encoding or "utf-8"
            )
        )


def _notes(outcome: Outcome, caught: Sequence[warnings.WarningMessage]) -> list[str]:
    raised = (str(warning.message) for warning in caught if issubclass(warning.category, UserWarning))
    return [outcome.reword(note) for note in dict.fromkeys([*outcome.findings.notes, *raised])]


def basic_facts(
    n_rows: int,
    n_components: int,
    log_likelihood: float | None,
    converged: bool | None,
    columns: dict[str, str],
) -> dict[str, object]:
    """What every command's JSON has."""
    return dict(locals())


def _plain(value: object) -> object:
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value
