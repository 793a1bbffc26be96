"""The topics command, and its part of predict."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import latentia
from latentia.cli.outcome import Outcome, basic_facts
from latentia.cli.sheet import Sheet
from latentia.core.errors import InputError
from latentia.estimators.summary import Findings, plural
from latentia.inputs.text import read_texts
from latentia.tables import check_table_suffix, write_table


def topics(arguments: Namespace) -> Outcome:
    texts, beside, notes = _read(arguments)
    kind = latentia.LDA if arguments.method == "lda" else latentia.PLSA
    model = kind(arguments.k, random_state=arguments.seed, n_jobs=arguments.jobs).fit(texts)
    findings = model.summary().findings
    outcome = _outcome(
        model,
        texts,
        beside,
        replace(findings, notes=[*notes, *findings.notes]),
        model.log_likelihood_,
        arguments,
    )
    return replace(outcome, pictures=lambda: latentia.report.pictures_for(model))


def predict(model: Any, arguments: Namespace) -> Outcome:
    texts, beside, notes = _read(arguments)
    findings = Findings(f"Applied the model to {plural(len(texts), 'document')}.", [], notes=notes)
    return replace(
        _outcome(model, texts, beside, findings, model.log_likelihood(texts), arguments), prints_rows=True
    )


def _read(
    arguments: Namespace,
) -> tuple[list[str], Callable[[dict[str, np.ndarray]], pa.Table], tuple[str, ...]]:
    """The texts, a function that puts results beside their names or rows, and the reader's notes."""
    if Path(arguments.input).is_dir():
        if arguments.output:
            check_table_suffix(arguments.output)
        names, texts = read_texts(arguments.input, arguments.encoding)
        return texts, lambda results: pa.table({"document": names, **results}), ()
    if not arguments.text and (arguments.input == "-" or Path(arguments.input).exists()):
        raise InputError(
            f"{arguments.input} is not a folder of texts. For a table, name its column of texts with --text"
        )
    sheet = Sheet.read(arguments, [arguments.text])
    return [text or "" for text in sheet.data([arguments.text])[0].to_pylist()], sheet.beside, sheet.notes


def _outcome(
    model: Any, texts: list[str], beside: Any, findings: Findings, log_likelihood: float, arguments: Namespace
) -> Outcome:
    def write(path: str) -> None:
        mixes = model.transform(texts)
        results = {
            "topic": mixes.argmax(axis=1),
            **{f"topic_{k}": mix for k, mix in enumerate(mixes.T)},
            "empty": model.is_empty(texts),
        }
        write_table([beside(results)], path)

    facts = basic_facts(
        len(texts),
        model.n_components_,
        log_likelihood,
        model.converged_,
        {arguments.text or "text": "multinomial"},
    )
    facts |= {
        "topics": [[word for word, _ in words] for words in model.top_words()],
        "weights": model.weights_,
    }
    return Outcome(findings, facts, model, write)
