"""The summary of a fitted mixture or hidden Markov model."""

from collections.abc import Sequence

from latentia.core.types import SelectionRow
from latentia.estimators.summary import Grid, plural
from latentia.families import Gaussian
from latentia.fitting.selection import CRITERIA
from latentia.models.fitted import FittedChain, FittedModel

_MOST_NAMES, _MOST_FAMILIES, _MOST_CANDIDATES, _MOST_STATES = 8, 20, 4, 12


def headline(title: str, fitted: FittedModel, covariance_type: str) -> str:
    text = f"{title}: {plural(fitted.n_components, fitted.noun)}"
    if any(isinstance(own, Gaussian) and own.follows and len(own.centre) > 1 for own in fitted.families):
        return f"{text}, {covariance_type} covariance"
    return text


def column_grid(fitted: FittedModel) -> Grid:
    groups: dict[tuple[str, str], list[str]] = {}
    for column in fitted.schema.fields:
        if column.family and column.name not in fitted.schema.left_out:
            groups.setdefault((column.family, column.reason), []).append(column.name)
    rows = []
    for (family, reason), names in list(groups.items())[:_MOST_FAMILIES]:
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        rows.append([family, reason, ", ".join(names[:_MOST_NAMES]) + more])
    return Grid("Columns", ["family", "why", "columns"], rows)


def selection_grid(noun: str, candidates: Sequence[SelectionRow]) -> Grid:
    criterion = next(name for name in CRITERIA if name in candidates[0])
    header, rows = [f"{noun}s", "covariance", criterion.upper()], []
    for row in sorted(candidates, key=lambda row: (row["degenerate"], row[criterion]))[:_MOST_CANDIDATES]:
        flaw = " (degenerate)" if row["degenerate"] else ""
        rows.append([str(row["n_components"]), row["covariance_type"], f"{row[criterion]:.1f}{flaw}"])
    if len({row["covariance_type"] for row in candidates}) == 1:
        header, rows = header[::2], [cells[::2] for cells in rows]
    return Grid(f"The best of {len(candidates)} candidates (lower is better)", header, rows)


def transition_grid(fitted: FittedChain) -> Grid:
    shown, transitions = range(min(fitted.n_components, _MOST_STATES)), fitted.parameters.transmat[0]
    rows = [
        [
            str(k),
            *(f"{transitions[k, to]:.3f}" for to in shown),
            f"{stay:,.1f} steps" if stay < 1e9 else "for ever",
        ]
        for k, stay in zip(shown, fitted.dwell_times, strict=False)
    ]
    return Grid("Chance of the next state", ["from", *(f"to {k}" for k in shown), "a stay lasts"], rows)
