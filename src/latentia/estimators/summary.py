"""What a fit found, in the user's own names and units."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

import numpy as np

from latentia.families.base import Marginal

_MOST_MARGINALS = 24
MOST_COMPONENTS = 12
_NOTHING, _SAME = 1e-3, 1e-4
_NOTABLE_SPREAD = 0.15  # The log of a standard deviation over the usual one.
_NOTABLE = 0.4  # In standard deviations of the whole data.


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [[printable(cell) for cell in line] for line in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        padded = (
            [cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
            for line in lines
        )
        return "\n".join([self.title, *("  " + "  ".join(line).rstrip() for line in padded)])

    def html(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
                + "</tr>"
            )

        head, body = line(self.header, "th"), "".join(line(row, "td") for row in self.rows)
        return f"<h3>{escape(self.title)}</h3><table><thead>{head}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True)
class Findings:
    headline: str
    facts: list[str]
    tables: list[TextTable] = field(default_factory=list)
    notes: Sequence[str] = ()

    def text(self) -> str:
        parts = ["\n".join([self.headline, *self.facts]), *(table.text() for table in self.tables)]
        if self.notes:
            parts.append("\n".join(["Notes", *(f"  {printable(note)}" for note in self.notes)]))
        return "\n\n".join(parts)

    def html(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return "".join(
            [
                f"<p><strong>{escape(self.headline)}</strong><br>{'<br>'.join(map(escape, self.facts))}</p>",
                f'<h3>Notes</h3><ul class="notes">{notes}</ul>' if notes else "",
                *(table.html() for table in self.tables),
            ]
        )


class Summary(str):
    """Text that shows as itself at a prompt, and as tables in a notebook."""

    __slots__ = ("findings",)
    findings: Findings

    @classmethod
    def of(cls, findings: Findings) -> "Summary":
        summary = cls(findings.text())
        summary.findings = findings
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.findings.html()


def describe_components(
    noun: str, shares: np.ndarray, marginals: list[Marginal], phrases: Sequence[list[str]] = ()
) -> list[TextTable]:
    """What sets each component apart, after any `phrases`, and its mean and spread where they differ most."""
    contrasts = contrasts_of(shares, marginals)
    apart = [
        [
            str(k),
            percent(share),
            "; ".join(
                [*(phrases[k] if phrases else ()), *_distinction(marginals, contrasts, k, _stretch(share))]
            )
            or _by_spread(shares, marginals, k),
        ]
        for k, share in enumerate(shares)
    ]
    tables = [TextTable(f"What sets each {noun} apart", [noun, "share", "against the whole table"], apart)]
    telling = telling_marginals(shares, contrasts)
    largest = np.sort(np.argsort(-shares, kind="stable")[:MOST_COMPONENTS])
    title = f"Each {noun}'s mean ± standard deviation, or percentage"
    if len(telling) < len(marginals) or len(largest) < len(shares):
        title += f" ({len(telling)} of {len(marginals)} lines, {len(largest)} of {len(shares)} {noun}s)"
    rows = [[marginals[t].label, *(cell_text(marginals[t], k) for k in largest)] for t in telling]
    if not marginals:
        return tables
    profiles = TextTable(title, ["", *map(str, largest)], rows)
    return [*tables, profiles] if len(shares) > 1 else [profiles]


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{100 * share:.1g}%"


def figure(value: float, spread: float) -> str:
    """With as many digits as the spread makes meaningful."""
    if not (np.isfinite(value) and 1e-6 < spread < 1e12):
        return f"{value:.6g}"
    return f"{value:z,.{max(0, 1 - int(np.floor(np.log10(spread))))}f}"


def contrasts_of(shares: np.ndarray, marginals: list[Marginal]) -> np.ndarray:
    """(marginals, K): how far each component's mean is from the whole table's, in its standard deviations."""
    means = np.array([marginal.means for marginal in marginals]).reshape(-1, len(shares))
    deviations = np.array([marginal.deviations for marginal in marginals]).reshape(means.shape)
    offsets = means - (means @ shares)[:, None]
    seen = np.array([np.broadcast_to(marginal.seen, len(shares)) for marginal in marginals]).reshape(
        means.shape
    )
    # A column that is mostly blank in a component says little of it.
    return (
        np.minimum(2 * seen, 1) * offsets / np.sqrt((offsets**2 + deviations**2) @ shares + 1e-300)[:, None]
    )


def telling_marginals(shares: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """The marginals in which the components differ most, in the table's order."""
    return np.sort(np.argsort(-(contrasts**2 @ shares), kind="stable")[:_MOST_MARGINALS])


def _stretch(share: float) -> float:
    """A majority is near the whole table's mean by its size alone, so it is held against a sizeable rest."""
    return 0.5 / (1 - share) if 0.5 < share < 0.95 else 1.0


def _distinction(marginals: list[Marginal], by_component: np.ndarray, k: int, stretch: float) -> list[str]:
    phrases: dict[str, str] = {}
    contrasts, said = by_component[:, k] * stretch, list[np.ndarray]()
    # Of a column's levels, the one that is common here says more than the one that is rare.
    strength = (
        np.where([marginal.level is not None for marginal in marginals] & (contrasts < 0), 0.7, 1)
        * np.abs(contrasts)
        if marginals
        else contrasts
    )
    for t in np.argsort(-strength, kind="stable"):
        marginal, up = marginals[t], contrasts[t] > 0
        if abs(contrasts[t]) >= _NOTABLE and len(phrases) < 3:
            # A line that marks the very same components says nothing new.
            if any(np.allclose(np.abs(by_component[t]), own, atol=_SAME) for own in said):
                continue
            said.append(np.abs(by_component[t]))
            if marginal.level is None:
                mean = cell_text(marginal, k).partition(" ±")[0]
                phrase = f"{'high' if up else 'low'} {marginal.column} ({mean})"
            else:
                phrase = f"{marginal.label} {'more' if up else 'less'} often ({cell_text(marginal, k)})"
            phrases.setdefault(marginal.column, phrase)
    return list(phrases.values())


def _by_spread(shares: np.ndarray, marginals: list[Marginal], k: int) -> str:
    """For a component whose means are the whole table's."""
    numbers = [own for own in marginals if own.level is None and own.deviations.all()]
    ratios = [np.log(own.deviations[k]) - np.log(own.deviations) @ shares for own in numbers]
    if not numbers or np.abs(ratios).max() < _NOTABLE_SPREAD:
        return "near the average"
    own, is_wide = numbers[np.abs(ratios).argmax()], ratios[np.abs(ratios).argmax()] > 0
    shown = figure(own.deviations[k], own.deviations[k])
    return f"{'volatile' if is_wide else 'steady'} {own.column} (sd {shown})"


def cell_text(marginal: Marginal, k: int) -> str:
    mean, deviation = marginal.means[k], marginal.deviations[k]
    if marginal.level is not None:
        return f"{mean:.0%}" if mean >= 0.0995 or mean < 5e-5 else f"{100 * mean:.2g}%"
    if abs(mean - round(mean)) < deviation < _NOTHING * min(marginal.deviations.max(), 1):
        return f"{round(mean):,}"  # What is left is the floor under a rate or a chance.
    return f"{figure(mean, deviation)} ± {figure(deviation, deviation)}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
