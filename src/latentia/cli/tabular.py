"""The commands for tables: cluster, regimes and impute, and their part of predict."""

from argparse import Namespace
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import latentia
from latentia.cli.fills import with_fills
from latentia.cli.large import LargeTable
from latentia.cli.outcome import Outcome, basic_facts
from latentia.cli.sheet import Sheet, beside
from latentia.core.errors import InputError, plural
from latentia.core.types import PerRow
from latentia.estimators.latent import TableEstimator
from latentia.estimators.summary import Findings
from latentia.families import Binomial
from latentia.families.base import AnyFamily
from latentia.families.columns import Role
from latentia.families.poisson import EventCounts
from latentia.families.registry import REGISTRY
from latentia.inputs.chunk import Chunk
from latentia.inputs.layout import as_recoding
from latentia.inputs.opening import Input
from latentia.models.fitted.imputation import FittedImputation
from latentia.models.fitted.table import AnyFittedTable
from latentia.tables import Table, write_table
from latentia.tables.arrays import as_numpy
from latentia.tables.layout import kind_of
from latentia.tables.missing import markers_among, without_markers

_OTHER_UNIT = 20  # A third of the 60 between units, which leaves room for unusual rows.


def cluster(arguments: Namespace) -> Outcome:
    sheet, data, options, weight = _read(arguments, keep=(arguments.group,), may_stream=not arguments.group)
    group = arguments.group and sheet.column(arguments.group)
    model = latentia.Mixture(**options, group=group, device=arguments.device, checkpoint=arguments.checkpoint)
    with sheet.locating_errors():
        model.fit(data, sample_weight=weight)
    return _fitted(model, _facts(model), sheet, data, weight, partial(_write_assignments, model, sheet, data))


def regimes(arguments: Namespace) -> Outcome:
    sheet, data, options, weight = _read(arguments, keep=(arguments.id, arguments.time))
    who, when = (name and sheet.column(name) for name in (arguments.id, arguments.time))
    model = latentia.HMM(
        **options,
        id=who,
        time=when,
        lags=arguments.lags,
        changes=arguments.changes,
        transitions="left_to_right" if arguments.left_to_right else "full",
    )
    with sheet.locating_errors():
        model.fit(data, sample_weight=weight)
    return _fitted(model, _facts(model), sheet, data, weight, partial(_write_assignments, model, sheet, data))


def impute(arguments: Namespace) -> Outcome:
    if arguments.draws is not None and not 1 <= arguments.draws <= 1000:
        raise InputError(f"--draws must be from 1 to 1,000, not {arguments.draws}")
    sheet, data, options, weight = _read(arguments)
    imputer = latentia.Imputer(**options, bounds=_bounds(arguments.bounds, sheet) or None)
    # Only a mixture's refits are made in advance.
    imputer.set_params(n_replicates=max(arguments.draws or 0, imputer.n_replicates * bool(arguments.model)))
    with sheet.locating_errors():
        imputer.fit(data, sample_weight=weight)
    write = partial(
        _write_filled, imputer, sheet, data, {name: name for name in data.column_names}, arguments.draws
    )
    outcome = _fitted(
        imputer,
        _facts(imputer.mixture_) if hasattr(imputer, "mixture_") else _imputer_facts(imputer),
        sheet,
        data,
        weight,
        write,
    )
    fillable = [*imputer.families_, *imputer.model_.schema.constants]
    blanks = {name: data[name].null_count for name in fillable if data[name].null_count}
    return replace(outcome, facts=outcome.facts | {"filled": blanks}, prints_rows=True)


def _bounds(texts: list[str], sheet: Sheet) -> dict[Hashable, tuple[float | None, float | None]]:
    """From COL=LOW:HIGH, in which either end may be left empty."""
    bounds: dict[Hashable, tuple[float | None, float | None]] = {}
    for text in texts:
        column, _, ends = text.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        except ValueError:
            column = ""
        if not column:
            raise InputError(f"--bounds takes COL=LOW:HIGH, such as score=0:10 or income=0:, not {text!r}")
        bounds[sheet.column(column)] = low, high
    return bounds


def predict(arguments: Namespace, model: Any) -> Outcome:
    fills, schema, identifier = (
        isinstance(model, latentia.Imputer),
        model.model_.schema,
        getattr(model, "id", None),
    )
    identifier = getattr(model, "group", identifier)
    roles = [str(name) for name in (identifier, getattr(model, "time", None)) if name is not None]
    words = {
        field.name: field.levels
        for field in schema.fields
        if field.levels and all(isinstance(level, str) for level in field.levels)
    }
    # The model's levels settle whether NA is one of them.
    known = [f"{name}={level}" for name, levels in words.items() for level in markers_among(levels)]
    may_stream = not fills and not hasattr(model, "transmat_") and identifier is None
    # They also settle whether Stata's and SPSS's codes are read as their labels.
    labelled = [name for name, levels in words.items() if {kind_of(level) for level in levels} != {"number"}]
    sheet = Sheet.read(arguments, [*words, identifier], may_stream, known, labelled)
    notes = sheet.notes
    is_unnamed = schema.names == tuple(f"x{place}" for place in range(len(schema.names)))
    others = sheet.unindexed_names
    if is_unnamed and len(others) == len(schema.names) and others != list(schema.names):
        notes += ("The model's columns have no names, so they were matched by position.",)
        sources = dict(zip(schema.names, others, strict=True))
    else:
        roles += _dates(sheet) if hasattr(model, "transmat_") else []
        names = [*(field.name for field in schema.fields), *roles] if schema.library else others
        sources = {name: sheet.column(name) for name in names}
    data = sheet.rows_to_model(
        list(sources.values()), excused=[sources[name] for name in words if name in sources]
    )
    if isinstance(data, pa.Table):
        data = pa.table(
            {
                name: without_markers(cells, words[name]) if name in words else cells
                for name, cells in zip(sources, data.columns, strict=True)
            }
        )
    _check_durations(model.model_, sheet, sources)
    with sheet.locating_errors():
        source = model.read(data)
        log_likelihood = model.model_.log_likelihood(source)[0]
    findings = Findings(
        f"Applied the model to {plural(sheet.n_rows, 'row')}.",
        [f"Their log-likelihood is {log_likelihood:.3f}."],
        notes=notes + source.notes,
    )
    facts = basic_facts(sheet.n_rows, model.n_components_, log_likelihood, model.converged_, model.families_)
    write = (
        partial(_write_assignments, model, sheet, data)
        if not fills
        else partial(_write_filled, model, sheet, data, sources, None)
    )
    return Outcome(findings, facts, write=write, prints_rows=True, reword=sheet.reword)


def _check_durations(
    fitted: AnyFittedTable | FittedImputation, sheet: Sheet, sources: Mapping[str, str]
) -> None:
    """8:15 is 495, and 8:15:00 is 60 times that. Only the model's means tell which it was fitted on."""
    if not isinstance(sheet.table, Table) or not sheet.table.durations:
        return
    for marginal in fitted.marginals:
        if (name := sources.get(marginal.column)) in sheet.table.durations and marginal.level is None:
            typical, means = np.nanmedian(np.abs(as_numpy(sheet.table.values[name]))), np.abs(marginal.means)
            if typical and not means.min() / _OTHER_UNIT < typical < means.max() * _OTHER_UNIT:
                raise InputError(
                    f"Column {name!r} seems to be in another unit than the model was fitted on. "
                    "Write its times as they were then: all like 8:15, or all like 8:15:00"
                )


def _read(
    arguments: Namespace, keep: tuple[str | None, ...] = (), may_stream: bool = False
) -> tuple[Sheet, Any, dict[str, Any], PerRow]:
    """The file, the columns to fit, the estimator's arguments, and the weights."""
    asked = dict(map(_family, arguments.family))
    common = asked.pop("", None)
    sheet = Sheet.read(
        arguments,
        [
            arguments.id,
            getattr(arguments, "group", None),
            *(name for name, family in asked.items() if family and family.coded),
        ],
        may_stream,
    )
    families = {sheet.column(name): _with_exposure(family, sheet) for name, family in asked.items()}
    weight, identifier = (name and sheet.column(name) for name in (arguments.weight, arguments.id))
    excluded = _listed(arguments.exclude, sheet)
    if both := [name for name in excluded if name in families]:
        raise InputError(f"Column {both[0]!r} is in --exclude, and also has a --family")
    chosen = [name for name in _listed(arguments.columns, sheet) or sheet.names if name not in excluded]
    given = {role: _listed(getattr(arguments, role, None), sheet) for role in ("predictors", "covariates")}
    needed = [
        *families,
        *given["predictors"],
        *given["covariates"],
        *(name for own in families.values() if own for names in own.inputs.values() for name in names),
        *(sheet.column(name) for name in keep if name),
    ]
    used = list(
        dict.fromkeys([*(name for name in chosen if name not in (weight, identifier)), *map(str, needed)])
    )
    # A column that the user names is never taken for an identifier.
    family: dict[str, str | AnyFamily | None] = {
        name: "auto" for name in used if arguments.columns and name in chosen
    }
    if common:
        ordinary = set(sheet.unindexed_names) - set(_dates(sheet))
        modelled = [name for name in used if name not in needed and (name in family or name in ordinary)]
        family |= dict.fromkeys(modelled, common)
    family |= {name: own or "auto" for name, own in families.items()}
    if isinstance(sheet.table, LargeTable):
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
    } | {role: names for role, names in given.items() if names}
    # Dates are left out of a model and an index is not in it, so it matters only if they are named.
    unused = set(sheet.names) - set(sheet.unindexed_names) - set(family)
    if isinstance(sheet.table, Table):
        unused |= sheet.table.dates
    # They may show that the newest rows come first.
    if arguments.command == "regimes" and not arguments.time:
        unasked = [name for name in _dates(sheet) if name not in used]
        used += unasked
        if unasked:
            options["family"] = family | dict.fromkeys(unasked)
    return sheet, sheet.rows_to_model(used, excused=unused - set(needed)), options, weight


def _dates(sheet: Sheet) -> list[str]:
    """The columns of dates that could be read."""
    table = sheet.table
    return [
        name for name in sheet.names if isinstance(table, Table) and name in table.dates - set(table.problems)
    ]


def _listed(texts: list[str] | None, sheet: Sheet) -> list[str]:
    """From each a,b. One column's own name may have a comma."""
    typed = [name for text in texts or () for name in ([text] if text in sheet.names else text.split(","))]
    return [sheet.column(name) for name in typed if name and name.strip()]


def _family(text: str) -> tuple[str, AnyFamily | None]:
    """From COL=NAME, or COL=NAME:OPTION for an exposure or trials. NAME alone is for the column ""."""
    column, equals, spec = text.rpartition("=")
    name, colon, option = spec.strip().partition(":")
    if not column and (
        equals
        or name.replace("-", "_").lower() not in (*REGISTRY, "auto")
        or (colon and not option.isdecimal())
    ):
        raise InputError(
            f"--family takes COL=NAME, such as visits=poisson, or one family for all columns, not {text!r}"
        )
    recoding = as_recoding(name.replace("-", "_"))
    family = recoding and recoding.family
    if type(family) is Binomial:
        if not option:
            raise InputError(f"A binomial column needs its trials: {column}=binomial:10, or binomial:COL")
        return column, Binomial(int(option) if option.isdecimal() else option)
    if colon and not isinstance(family, EventCounts):
        raise InputError(
            f"Only poisson, negative_binomial and binomial take an option after a colon, not {name}"
        )
    return column, replace(family, exposure=option) if isinstance(family, EventCounts) and colon else family


def _with_exposure(family: Any, sheet: Sheet) -> Any:
    if family is None or Role.EXPOSURE not in family.inputs:
        return family
    option = "trials" if isinstance(family, Binomial) else "exposure"
    return replace(family, **{option: sheet.column(getattr(family, option))})


def _facts(model: TableEstimator) -> dict[str, object]:
    return {
        "covariance_type": model.covariance_type_,
        "parameters": model.parameters_,
        "levels": model.levels_,
        "outliers": model.outliers_,
    } | {f"{role}_names": design.names for role, design in model.model_.schema.designs.items()}


def _imputer_facts(imputer: "latentia.Imputer") -> dict[str, object]:
    fitted = imputer.model_
    return {
        "covariance_type": "full",
        "parameters": {name: values[0] for name, values in vars(fitted.parameters).items()},
        "levels": {own.name: own.levels for own in fitted.schema.fields if own.levels},
        "outliers": [],
    }


def _fitted(
    model: "TableEstimator | latentia.Imputer",
    details: dict[str, object],
    sheet: Sheet,
    data: pa.Table | Input,
    weight: PerRow,
    write: Callable[[str], None],
) -> Outcome:
    def pictures() -> list["latentia.report.Picture"]:
        return latentia.report.pictures_for(model, data, sample_weight=weight)

    facts = basic_facts(
        sheet.n_rows, model.n_components_, model.log_likelihood_, model.converged_, model.families_
    )
    facts |= details | {
        "n_parameters": model.n_parameters_,
        "n_iter": model.n_iter_,
        "left_out": model.left_out_,
        "selection": [
            {name: value for name, value in row.items() if name != "model"} for row in model.selection_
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


def _write_assignments(model: TableEstimator, sheet: Sheet, data: pa.Table | Input, path: str) -> None:
    def parts() -> Iterator[pa.Table]:
        if isinstance(sheet.table, LargeTable):
            for chunk in sheet.table.chunks():
                own = Input.of(sheet.table.to_model(chunk), model.n_jobs)
                yield beside(sheet.streamed_rows(chunk), next(model.model_.assignments(own)))
        else:
            yield beside(sheet.rows(), next(model.model_.assignments(model.read(data))))

    write_table(parts(), path)


def _write_filled(
    imputer: "latentia.Imputer",
    sheet: Sheet,
    data: pa.Table,
    sources: Mapping[str, str],
    n_draws: int | None,
    path: str,
) -> None:
    """`sources` has the file's name for each of the data's columns."""
    assert isinstance(sheet.table, Table)
    own_rows, spellers = sheet.rows(), sheet.table.spellers
    places = {name: place for place, name in enumerate(sheet.names)}

    def merged(filled: pa.Table) -> pa.Table:
        """The file's own cells, and ours only where it had a blank."""
        fields, columns = list(own_rows.schema), own_rows.columns
        for name, source in sources.items():
            if filled[name].null_count < data[name].null_count:
                place = places[source]
                columns[place] = with_fills(columns[place], data[name], filled[name], spellers[source])
                fields[place] = fields[place].with_type(columns[place].type)
        return pa.table(columns, schema=pa.schema(fields, own_rows.schema.metadata))

    def parts() -> Iterator[pa.Table]:
        if n_draws is None:
            yield merged(imputer.transform(data))
        for draw, filled in enumerate(imputer.draw(data, n_draws) if n_draws else [], 1):
            yield beside(merged(filled), {"draw": np.full(sheet.n_rows, draw)})

    write_table(parts(), path)
