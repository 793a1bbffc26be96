"""The topics command, and its part of predict."""

import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import latentia
from latentia.cli.outcome import Outcome, basic_facts
from latentia.cli.sheet import Sheet, beside
from latentia.core.errors import InputError, plural
from latentia.estimators.summary import Findings
from latentia.estimators.topic_base import TopicEstimator
from latentia.inputs.text import read_texts
from latentia.tables import decode, table_suffix, write_table


@dataclass(frozen=True)
class Documents:
    content: list[str] | np.ndarray  # Texts, or a table of counts.
    rows: Callable[[], pa.Table]  # Their names, or their table's rows.
    reword: Callable[[str], str]
    notes: tuple[str, ...] = ()


def topics(arguments: Namespace) -> Outcome:
    documents = _read(arguments)
    kind = latentia.LDA if arguments.method == "lda" else latentia.PLSA
    model = kind(arguments.k, random_state=arguments.seed, n_jobs=arguments.jobs).fit(documents.content)
    outcome = _outcome(model, documents, model.summary().findings, model.log_likelihood_, arguments)
    return replace(outcome, pictures=lambda: latentia.report.pictures_for(model))


def predict(arguments: Namespace, model: TopicEstimator) -> Outcome:
    if model.vocabulary_ is None:
        sheet = Sheet.read(arguments)
        counts = np.column_stack(sheet.data(sheet.unindexed_names).columns)
        documents = Documents(counts, sheet.rows, sheet.reword, sheet.notes)
    else:
        documents = _read(arguments)
    findings = Findings(f"Applied the model to {plural(len(documents.content), 'document')}.", [])
    outcome = _outcome(model, documents, findings, model.log_likelihood(documents.content), arguments)
    return replace(outcome, prints_rows=True)


def _read(arguments: Namespace) -> Documents:
    path = Path(arguments.input)
    if arguments.text and not path.is_dir():
        sheet = Sheet.read(arguments, [arguments.text])
        texts = [text or "" for text in sheet.data([arguments.text])[0].to_pylist()]
        return Documents(texts, sheet.rows, sheet.reword, sheet.notes)
    if arguments.output:
        table_suffix(arguments.output)
    if arguments.text:
        raise InputError(f"{path} is a folder of texts, so --text does not apply")
    if arguments.command == "predict" and path.suffix.lower() in (".txt", ".md"):
        names, texts = [path.name], [decode(path.read_bytes(), str(path), arguments.encoding)]
    elif path.is_dir():
        names, texts = read_texts(path, arguments.encoding)
    else:
        raise InputError(
            f"{path} is not a folder of texts. For a table, name its column of texts with --text"
        )

    def named(match: re.Match[str]) -> str:
        return ", ".join(names[int(number)] for number in match[1].split(", "))

    return Documents(
        texts,
        lambda: pa.table({"document": names}),
        lambda message: re.sub(r"(?<=known word: )row (\d+(?:, \d+)*)", named, message),
    )


def _outcome(
    model: TopicEstimator,
    documents: Documents,
    findings: Findings,
    log_likelihood: float,
    arguments: Namespace,
) -> Outcome:
    def write(path: str) -> None:
        mixes = model.transform(documents.content)
        results = {"topic": mixes.argmax(axis=1), **{f"topic_{k}": mix for k, mix in enumerate(mixes.T)}}
        write_table([beside(documents.rows(), results | {"empty": model.is_empty(documents.content)})], path)

    columns = {arguments.text or "text": "multinomial"}
    facts = basic_facts(
        len(documents.content), model.n_components_, log_likelihood, model.converged_, columns
    )
    facts |= {
        "topics": [[word for word, _ in words] for words in model.top_words()],
        "weights": model.weights_,
    }
    findings = replace(findings, notes=[*documents.notes, *findings.notes])
    return Outcome(findings, facts, model, write, reword=documents.reword)
