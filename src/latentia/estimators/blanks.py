"""What is missing in a table, and how the fills compare with the observed cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from latentia.core.archive import Document
from latentia.core.block import Block, join
from latentia.core.domains import shaped
from latentia.core.errors import listing, plural
from latentia.core.section import Section
from latentia.core.statistics import merge
from latentia.estimators.summary import TextTable, figure, percent
from latentia.fitting.screening.survey import thinned
from latentia.inputs.fields import Field
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.fitted.imputation import FittedImputation, cell_blocks
from latentia.models.fitted.mixture import FittedMixture

_SAMPLE_CELLS, _FEWEST_SAMPLED = 2**16, 500  # Of the rows whose fills are described.
_MOST_PATTERNS, _MOST_NAMES = 6, 8


class ColumnBlanks(NamedTuple):
    column: str
    n_blank: int
    level: str | None  # Of a coded column, the commonest. The figures below are then its share.
    observed: tuple[float, float]  # The mean and the standard deviation.
    filled: tuple[float, float]


class Pattern(NamedTuple):
    columns: tuple[str, ...]  # Those that are blank.
    share: float  # Of the rows.


@dataclass(frozen=True)
class Blanks:
    n_rows: int
    n_incomplete: int
    columns: tuple[ColumnBlanks, ...]  # Those that have blanks, the most first.
    patterns: tuple[Pattern, ...]  # The commonest.

    @classmethod
    def of(cls, fitted: FittedImputation | FittedMixture, source: Input) -> Self:
        schema = fitted.schema
        slots = [slot for slot, own in enumerate(schema.fields) if own.family]
        share = max(_SAMPLE_CELLS / len(schema.fields), _FEWEST_SAMPLED) / source.n_rows

        counts, n_incomplete = _counts(schema, source)
        sample = join(cell_blocks(schema, source).collect(lambda block: thinned(block, share)))
        cells, incomplete = schema.decoded(sample.all_columns()), sample.incomplete()
        fills = np.where(np.isnan(schema.decoded(incomplete.values)), fitted.filled(incomplete), np.nan)
        columns = [
            _column_blanks(schema.fields[slot], int(total), cells[slot], fills[slot])
            for slot, total in zip(slots, counts, strict=True)
            if total
        ]
        names = [schema.fields[slot].name for slot in slots]
        patterns = commonest_patterns(np.isnan(cells[slots]), names, _MOST_PATTERNS)
        columns.sort(key=lambda own: -own.n_blank)
        return cls(source.n_rows, int(n_incomplete), tuple(columns), tuple(patterns))

    def fact(self) -> str:
        n_blank = sum(own.n_blank for own in self.columns)
        if not n_blank:
            return f"{plural(self.n_rows, 'row')}, without blanks."
        return (
            f"{plural(self.n_rows, 'row')}, with {plural(n_blank, 'blank')} in "
            f"{plural(len(self.columns), 'column')} and {plural(self.n_incomplete, 'row')}."
        )

    def tables(self) -> list[TextTable]:
        if not self.columns:
            return []
        rows = [
            [
                own.column,
                f"{own.n_blank:,}",
                percent(own.n_blank / self.n_rows),
                _description(own, *own.observed),
                _description(own, *own.filled),
            ]
            for own in self.columns
        ]
        title = "Blanks, and their best guesses (mean ± standard deviation, or the commonest level's share)"
        tables = [TextTable(title, ["column", "blanks", "share", "observed", "filled"], rows)]
        if len(self.columns) > 1:
            rows = [
                [percent(own.share), listing(own.columns, _MOST_NAMES, str) or "(none)"]
                for own in self.patterns
            ]
            tables.append(TextTable("The commonest patterns of blanks", ["rows", "blank columns"], rows))
        return tables

    def saved(self) -> Document:
        return {
            "n_rows": self.n_rows,
            "n_incomplete": self.n_incomplete,
            "columns": [own._asdict() for own in self.columns],
            "patterns": [own._asdict() for own in self.patterns],
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        def pair(own: Section, key: str) -> tuple[float, float]:
            mean, deviation = shaped(own.numbers(key), (2,), own.place + key).tolist()
            return mean, deviation

        columns = (
            ColumnBlanks(
                own.get("column", str),
                own.whole("n_blank"),
                own.optional("level", str),
                pair(own, "observed"),
                pair(own, "filled"),
            )
            for own in saved.sections("columns")
        )
        patterns = (
            Pattern(tuple(own.texts("columns")), own.number("share")) for own in saved.sections("patterns")
        )
        return cls(saved.whole("n_rows", 1), saved.whole("n_incomplete"), tuple(columns), tuple(patterns))


def blank_counts(schema: Schema, source: Input) -> dict[str, int]:
    """By modelled column."""
    names = [own.name for own in schema.fields if own.family]
    return dict(zip(names, _counts(schema, source)[0].tolist(), strict=True))


def _counts(schema: Schema, source: Input) -> tuple[np.ndarray, np.ndarray]:
    """Of each modelled column's blanks, and of the rows that have any."""
    slots = [slot for slot, own in enumerate(schema.fields) if own.family]

    def count(block: Block) -> tuple[np.ndarray, np.ndarray]:
        is_blank = np.isnan(schema.decoded(block.all_columns())[slots])
        return is_blank.sum(axis=1), is_blank.any(axis=0).sum()

    return cell_blocks(schema, source).fold(count, merge)


def commonest_patterns(is_blank: np.ndarray, names: Sequence[str], most: int) -> list[Pattern]:
    """For (columns, rows)."""
    keys = np.ascontiguousarray(np.packbits(is_blank, axis=0).T)
    counts = Counter(keys.view(f"V{keys.shape[1]}")[:, 0].tolist())
    return [
        Pattern(
            tuple(names[c] for c in np.flatnonzero(np.unpackbits(np.frombuffer(key, np.uint8))).tolist()),
            count / len(keys),
        )
        for key, count in counts.most_common(most)
    ]


def _column_blanks(field: Field, n_blank: int, cells: np.ndarray, fills: np.ndarray) -> ColumnBlanks:
    kinds, level = [own[~np.isnan(own)] for own in (cells, fills)], None
    if field.levels:
        commonest = int(np.bincount(kinds[0].astype(int), minlength=1).argmax())
        kinds, level = [own == commonest for own in kinds], str(field.levels[commonest])
    observed, filled = (
        (float(own.mean()), float(own.std())) if len(own) else (np.nan, np.nan) for own in kinds
    )
    return ColumnBlanks(field.name, n_blank, level, observed, filled)


def _description(column: ColumnBlanks, mean: float, deviation: float) -> str:
    if np.isnan(mean):  # A sample of a large table may have none of a column's blanks.
        return ""
    if column.level is not None:
        return f"{mean:.0%} {column.level}"
    spread = column.observed[1]
    return f"{figure(mean, spread)} ± {figure(deviation, spread)}"
