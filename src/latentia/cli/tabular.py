"""The commands for tables: cluster, regimes and impute, and their part of predict."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import latentia
from latentia.cli.outcome import Outcome, basic_facts
from latentia.cli.sheet import Sheet
from latentia.core.errors import InputError
from latentia.estimators.streaming import verdicts
from latentia.estimators.summary import Findings, Grid, plural
from latentia.families import Binomial, Family, Poisson
from latentia.inputs.chunk import Chunk
from latentia.inputs.layout import as_family
from latentia.tables import write_table
from latentia.tables.arrays import try_cast


def cluster(arguments: Namespace) -> Outcome:
    sheet, data, options, weight = _read(arguments, may_stream=True)
    model = latentia.Mixture(**options, device=arguments.device, checkpoint=arguments.checkpoint)
    with sheet.locating_errors():
        model.fit(data, sample_weight=weight)
    return _fitted(model, model, sheet, data, weight, partial(_write_verdicts, model, sheet, data))


def regimes(arguments: Namespace) -> Outcome:
    sheet, data, options, weight = _read(arguments, keep=(arguments.id, arguments.time))
    who, when = (name and sheet.column(name) for name in (arguments.id, arguments.time))
    model = latentia.HMM(**options, id=who, time=when)
    with sheet.locating_errors():
        model.fit(data, sample_weight=weight)
    return _fitted(model, model, sheet, data, weight, partial(_write_verdicts, model, sheet, data))


def impute(arguments: Namespace) -> Outcome:
    if arguments.draws is not None and not 1 <= arguments.draws <= 1000:
        raise InputError(f"--draws must be from 1 to 1,000, not {arguments.draws}")
    sheet, data, options, weight = _read(arguments)
    imputer = latentia.Imputer(**options, n_replicates=max(arguments.draws or 0, 30 * bool(arguments.model)))
    with sheet.locating_errors():
        imputer.fit(data, sample_weight=weight)
    outcome = _fitted(
        imputer,
        imputer.mixture_,
        sheet,
        data,
        weight,
        partial(_write_filled, imputer, sheet, data, arguments.draws),
    )
    fillable = [*imputer.families_, *imputer.mixture_._schema.constants]
    blanks = {name: data[name].null_count for name in fillable if data[name].null_count}
    filled = Grid(
        "Blanks filled", ["column", "cells"], [[name, f"{count:,}"] for name, count in blanks.items()]
    )
    findings = replace(outcome.findings, grids=[filled, *outcome.findings.grids])
    return replace(outcome, findings=findings, facts=outcome.facts | {"filled": blanks}, prints_rows=True)


def predict(arguments: Namespace, model: Any) -> Outcome:
    core = getattr(model, "mixture_", model)
    schema, roles = (
        core._schema,
        [name for name in (getattr(core, "id", None), getattr(core, "time", None)) if name is not None],
    )
    words = [
        field.name
        for field in schema.fields
        if field.levels and all(isinstance(level, str) for level in field.levels)
    ]
    sheet = Sheet.read(
        arguments,
        [*words, getattr(core, "id", None)],
        may_stream=core is model and not hasattr(core, "transmat_"),
    )
    names, notes = [*(field.name for field in schema.fields), *map(str, roles)], sheet.notes
    is_unnamed = schema.names == tuple(f"x{place}" for place in range(len(schema.names)))
    if (
        is_unnamed
        and sheet.table
        and len(sheet.names) == len(schema.names)
        and sheet.names != list(schema.names)
    ):
        notes += ("The model's columns have no names, so they were matched by position.",)
        data = sheet.data(sheet.names).rename_columns(list(schema.names))
    else:
        data = sheet.data(names if schema.backend else sheet.names)
    with sheet.locating_errors():
        log_likelihood = core.log_likelihood(data)
    findings = Findings(
        f"Applied the model to {plural(sheet.n_rows, 'row')}.",
        [f"Their log-likelihood is {log_likelihood:.3f}."],
        notes=notes,
    )
    facts = basic_facts(sheet.n_rows, core.n_components_, log_likelihood, core.converged_, core.families_)
    write = (
        partial(_write_verdicts, model, sheet, data)
        if core is model
        else partial(_write_filled, model, sheet, data, None)
    )
    return Outcome(findings, facts, write=write, prints_rows=True, reword=sheet.reword)


def _read(
    arguments: Namespace, keep: tuple[str | None, ...] = (), may_stream: bool = False
) -> tuple[Sheet, Any, dict[str, Any], Any]:
    """The file, the columns to fit, the estimator's arguments, and the weights."""
    asked = dict(map(_family, arguments.family))
    sheet = Sheet.read(
        arguments,
        [arguments.id, *(name for name, family in asked.items() if family and family.coded)],
        may_stream,
    )
    families = {sheet.column(name): _with_companion(family, sheet) for name, family in asked.items()}
    weight, identifier = (name and sheet.column(name) for name in (arguments.weight, arguments.id))
    typed = [arguments.columns] if arguments.columns in sheet.names else (arguments.columns or "").split(",")
    chosen = [sheet.column(name) for name in typed if name.strip()] or sheet.names
    needed = [
        *families,
        *(f.companion for f in families.values() if f and f.companion),
        *(sheet.column(name) for name in keep if name),
    ]
    used = list(
        dict.fromkeys([*(name for name in chosen if name not in (weight, identifier)), *map(str, needed)])
    )
    # A column that the user names is never taken for an identifier.
    family: dict[str, Any] = {name: "auto" for name in used if arguments.columns and name in chosen}
    family |= {name: own or "auto" for name, own in families.items()}
    if sheet.table is None:
        family |= {name: None for name in sheet.names if name not in used}
    elif weight:
        with sheet.locating_errors():
            weight = Chunk.of(sheet.data([weight])).numbers(0)
    options = {
        "n_components": arguments.k,
        "family": family or "auto",
        "covariance_type": arguments.covariance,
        "criterion": arguments.criterion,
        "random_state": arguments.seed,
        "n_jobs": arguments.jobs,
    }
    return sheet, sheet.data(used), options, weight


def _family(text: str) -> tuple[str, Family | None]:
    """From COL=NAME, or COL=NAME:OPTION for an exposure or trials."""
    column, equals, spec = text.rpartition("=")
    name, colon, option = spec.strip().partition(":")
    if not equals:
        raise InputError(f"--family takes COL=NAME, such as visits=poisson, not {text!r}")
    family = as_family(name.replace("-", "_"))
    if type(family) is Binomial:
        if not option:
            raise InputError(f"A binomial column needs its trials: {column}=binomial:10, or binomial:COL")
        return column, Binomial(int(option) if option.isdecimal() else option)
    if colon and not isinstance(family, Poisson):
        raise InputError(
            f"Only poisson, negative_binomial and binomial take an option after a colon, not {name}"
        )
    return column, replace(family, exposure=option) if isinstance(family, Poisson) and colon else family


def _with_companion(family: Any, sheet: Sheet) -> Any:
    if family is None or family.companion is None:
        return family
    return replace(
        family, **{"trials" if isinstance(family, Binomial) else "exposure": sheet.column(family.companion)}
    )


def _fitted(model: Any, core: Any, sheet: Sheet, data: Any, weight: Any, write: Any) -> Outcome:
    def pictures() -> Any:
        return latentia.report.pictures_for(model, data, sample_weight=weight)

    facts = basic_facts(
        sheet.n_rows, core.n_components_, core.log_likelihood_, core.converged_, core.families_
    ) | {
        "covariance_type": core.covariance_type_,
        "n_parameters": core.n_parameters_,
        "n_iter": core.n_iter_,
        "parameters": core.parameters_,
        "levels": core.levels_,
        "left_out": core.left_out_,
        "outliers": core.outliers_,
        "selection": [
            {name: value for name, value in row.items() if name != "model"} for row in core.selection_
        ],
    }
    findings = model.summary().findings
    return Outcome(
        replace(findings, notes=[*sheet.notes, *findings.notes]),
        facts,
        model,
        write,
        pictures=pictures,
        reword=sheet.reword,
    )


def _write_verdicts(model: Any, sheet: Sheet, data: Any, path: str) -> None:
    write_table((sheet.beside(found, chunk) for chunk, found in verdicts(model, model._open(data))), path)


def _write_filled(imputer: Any, sheet: Sheet, data: pa.Table, n_draws: int | None, path: str) -> None:
    by_position = data.column_names == [f"x{place}" for place in range(len(sheet.names))]

    def merged(filled: pa.Table, results: dict[str, np.ndarray]) -> pa.Table:
        """The file's own cells, and ours only where it had a blank."""
        rows = sheet.beside(results)
        for name in data.column_names:
            if filled[name].null_count < data[name].null_count:
                place = (
                    data.column_names.index(name) if by_position else sheet.names.index(sheet.column(name))
                )
                rows = rows.set_column(
                    place, sheet.names[place], _with_fills(rows[place], data[name], filled[name])
                )
        return rows

    def parts() -> Iterator[pa.Table]:
        if n_draws is None:
            yield merged(imputer.transform(data), {})
        for draw, filled in enumerate(imputer.draw(data, n_draws) if n_draws else [], 1):
            yield merged(filled, {"draw": np.full(sheet.n_rows, draw)})

    write_table(parts(), path)


def _with_fills(written: Any, read: Any, filled: Any) -> Any:
    """A fill is spelled as the file spells that value. New numbers among ones like $12 make all plain."""
    if pa.types.is_large_string(written.type):
        written = written.cast(pa.string())
    if not pa.types.is_string(written.type):
        return _as_stored(filled, written.type)
    spelled = written.take(pc.index_in(filled, value_set=read.combine_chunks(), skip_nulls=True))
    if not spelled.null_count:
        return pc.if_else(read.is_null(), spelled, written)
    mixed = pc.if_else(read.is_null(), filled.cast(pa.string()), written)
    return filled if try_cast(mixed, filled.type) is None else mixed


def _as_stored(filled: Any, kind: pa.DataType) -> Any:
    """In the file's own type, if that can hold the values. A duration stays in seconds."""
    stored = (
        None
        if pa.types.is_duration(kind)
        else try_cast(filled, pa.string() if pa.types.is_dictionary(kind) else kind)
    )
    return filled if stored is None else stored
