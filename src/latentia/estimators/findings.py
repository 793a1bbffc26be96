"""The parts of a summary that describe a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass

from latentia.core.arguments import options_of
from latentia.core.errors import plural
from latentia.core.types import SelectionRow
from latentia.estimators.summary import TextTable
from latentia.families.capabilities import Structured
from latentia.families.gaussian.factor import FactorGaussian
from latentia.fitting.selection import CRITERIA
from latentia.inputs.schema import Schema
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.markov import FittedChain
from latentia.models.fitted.table import AnyFittedTable
from latentia.models.fitted.topics import FittedTopics

_MOST_NAMES, _MOST_FAMILIES, _MOST_CANDIDATES, _MOST_STATES = 8, 20, 4, 12
_NEAREST_COUNTS, _MOST_ARGUMENTS = 3, 24
_FAINTEST_WORD = 1 / 30  # Of a topic's likeliest. Fainter ones come from the prior.


def headline(title: str, fitted: AnyFittedTable) -> str:
    text = f"{title}: {plural(fitted.n_components, fitted.noun)}"
    for own in fitted.model.emissions.having(FactorGaussian):
        return f"{text}, covariance of {plural(own.n_factors, 'factor')}"
    if any(
        own.inherits_structure and len(own.columns) > 1 for own in fitted.model.emissions.having(Structured)
    ):
        return f"{text}, {fitted.covariance_type} covariance"
    return text


def fit_facts(fitted: AnyFittedTable, has_prior: bool) -> list[str]:
    diagnostics, n_outliers = fitted.diagnostics, len(fitted.outliers)
    if diagnostics.log_likelihood is None or diagnostics.history is None:
        return []
    facts = [
        f"{plural(fitted.total_weight + n_outliers, 'row')}, "
        f"log-likelihood {diagnostics.log_likelihood:.3f}, {plural(fitted.n_parameters, 'parameter')}."
    ]
    if n_outliers and not has_prior and len(diagnostics.history):
        facts.append(f"Without the rows set aside, the log-likelihood is {diagnostics.history[-1]:.3f}.")
    return [*facts, ending(diagnostics)]


def ending(diagnostics: Diagnostics) -> str:
    steps = plural(diagnostics.n_iter, "step")
    if diagnostics.converged:
        return f"Converged after {steps}." if diagnostics.n_iter else "The parameters were given."
    match diagnostics.stop_reason:
        case "online":
            return f"Updated online, by {steps}."
        case "outrun":
            return f"Stopped after {steps}, too far behind the best candidate to win."
        case "objective_fell":
            return f"Did not converge: the objective fell after {steps}."
    return f"Did not converge: stopped at max_iter, after {steps}."


def column_table(schema: Schema) -> TextTable:
    groups: dict[tuple[str, str], list[str]] = {}
    for column in schema.fields:
        if column.family and column.name not in schema.left_out:
            groups.setdefault((column.family, column.reason), []).append(column.name)
    rows = []
    for (family, reason), names in list(groups.items())[:_MOST_FAMILIES]:
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        rows.append([family, reason, ", ".join(names[:_MOST_NAMES]) + more])
    return TextTable("Columns", ["family", "why", "columns"], rows)


def selection_table(fitted: AnyFittedTable, candidates: Sequence[SelectionRow]) -> TextTable:
    criterion = next(name for name in CRITERIA if name in candidates[0])
    header, rows = [f"{fitted.noun}s", "covariance", criterion.upper()], []
    if seeks_groups := "distinct" in candidates[0]:
        title = "Candidates (a lower BIC is better, but groups that stand apart come first)"
        shown = [
            row for row in candidates if abs(row["n_components"] - fitted.n_components) <= _NEAREST_COUNTS
        ]
    else:
        title = f"The best of {len(candidates)} candidates (lower is better)"
        shown = sorted(candidates, key=lambda row: (row["degenerate"], row[criterion]))[:_MOST_CANDIDATES]
    for row in shown:
        remarks = ["degenerate"] * row["degenerate"]
        if seeks_groups:
            remarks += ["overlapping"] * (not row["distinct"]) + ["chosen"] * (
                row["n_components"] == fitted.n_components
            )
        remark = f" ({', '.join(remarks)})" if remarks else ""
        rows.append([str(row["n_components"]), row["covariance_type"], f"{row[criterion]:.1f}{remark}"])
    if len({row["covariance_type"] for row in candidates}) == 1:
        header, rows = header[::2], [cells[::2] for cells in rows]
    return TextTable(title, header, rows)


def argument_table(arguments: Mapping[str, object]) -> TextTable:
    rows = []
    for name, value in arguments.items():
        is_long = name == "init" or (isinstance(value, dict) and len(value) > _MOST_ARGUMENTS)
        rows.append([name, f"model.arguments_[{name!r}]" if is_long else _as_code(value)])
    return TextTable(
        "To fit the same model again (`arguments_` has these in full)", ["argument", "value"], rows
    )


def _as_code(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_code(own)}" for key, own in value.items()) + "}"
    if is_dataclass(value):
        options = (f"{name}={_as_code(own)}" for name, own in options_of(value).items() if own is not None)
        return f"{type(value).__name__}({', '.join(options)})"
    # A hurdle's point must be exact.
    return f"{value:.6g}" if isinstance(value, float) and len(repr(value)) > 12 else repr(value)


def transition_table(fitted: FittedChain) -> TextTable:
    shown, transitions = range(min(fitted.n_components, _MOST_STATES)), fitted.parameters.transmat[0]
    rows = [
        [
            str(k),
            *(f"{transitions[k, to]:.3f}" for to in shown),
            f"{stay:,.1f} steps" if stay < 1e9 else "for ever",
        ]
        for k, stay in zip(shown, fitted.dwell_times, strict=False)
    ]
    return TextTable("Chance of the next state", ["from", *(f"to {k}" for k in shown), "a stay lasts"], rows)


def topic_table(fitted: FittedTopics) -> TextTable:
    rows = []
    for k, (share, topic, words) in enumerate(
        zip(fitted.shares, fitted.topic_word, fitted.top_words(10), strict=True)
    ):
        shown = [fitted.vocabulary.word(word) for word in words if topic[word] > _FAINTEST_WORD * topic.max()]
        rows.append([str(k), f"{share:.1%}", " ".join(shown)])
    return TextTable("Each topic's likeliest words", ["topic", "share", "words"], rows)


def perplexity_table(n_chosen: int, candidates: Sequence[SelectionRow]) -> TextTable:
    rows = []
    for row in candidates:
        mark = " (chosen)" if row["n_components"] == n_chosen else ""
        rows.append([str(row["n_components"]), f"{row['perplexity']:.1f}{mark}"])
    return TextTable(
        "Candidates (the fewest topics that come near the lowest)", ["topics", "held-out perplexity"], rows
    )
