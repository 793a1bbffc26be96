"""What a hidden Markov model expects of the steps after each sequence's end."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latentia.core.block import Block, join
from latentia.core.errors import InputError, plural
from latentia.core.types import Rows
from latentia.families.columns import Role
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.fitted.simulation import lag_sources, repeated, simulated
from latentia.models.latents.markov import sequence_bounds

if TYPE_CHECKING:
    from latentia.models.fitted.markov import FittedChain

_MOST_PATHS, _FEWEST_PATHS = 20_000, 1000  # For each sequence.
_ALL_STEPS = 2**21  # That are simulated at once.


class _Pair(NamedTuple):
    states: np.ndarray
    means: dict[str, np.ndarray]


class Forecast(_Pair):
    """What `HMM.forecast` expects of the steps after each sequence's end. It also has `intervals`.

    Attributes
    ----------
    states : ndarray of shape (n_sequences, n_steps, n_components)
        Each state's probability.
    means : dict of ndarrays of shape (n_sequences, n_steps)
        Each column's mean, or under "column = level" that level's probability.

    Examples
    --------
    >>> import latentia
    >>> failures = [[0], [1], [0], [9], [8], [9]] * 10
    >>> ahead = latentia.HMM(2, "poisson", random_state=0).fit(failures).forecast(failures, 3)
    >>> ahead.states.shape, ahead.means["x0"].shape, ahead.intervals["x0"][0].shape
    ((1, 3, 2), (1, 3), (1, 3))
    """

    _simulate: Callable[[], dict[str, np.ndarray]]

    @cached_property
    def intervals(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each column of numbers, the lower and the upper ends, of shape (n_sequences, n_steps)."""
        return {name: (own[1], own[2]) for name, own in self._simulate().items() if len(own) > 1}


def forecast(
    fitted: "FittedChain", source: Input, n_steps: int, future: np.ndarray | None, tails: tuple[float, float]
) -> Forecast:
    """`future` (columns, sequences * steps) has the predictors and covariates of the steps to come."""
    ends = fitted.blocks(source).collect(
        lambda block: (block.take(last := sequence_bounds(block)[1:] - 1), fitted.filtered(block)[last])
    )
    belief = np.concatenate([own for _, own in ends])
    ahead = _ahead(fitted, join([rows for rows, _ in ends]), n_steps, future)
    transitions = fitted.model.transitions(fitted.parameters, ahead)
    states = np.empty((len(belief), n_steps, fitted.n_components))
    for step in range(n_steps):
        own = transitions if transitions.ndim == 2 else transitions[step::n_steps]
        states[:, step] = belief = (belief[:, None] @ own)[:, 0]

    simulate = partial(_summaries, fitted, ahead, states[:, 0], tails)
    if fitted.schema.predictors or fitted.schema.changes:
        summaries = simulate()
        found, simulate = (
            Forecast(states, {name: own[0] for name, own in summaries.items()}),
            partial(dict, summaries),
        )
    else:
        found = Forecast(states, {marginal.label: states @ marginal.means for marginal in fitted.marginals})
    found._simulate = simulate
    return found


def future_cells(schema: Schema, rows: Rows) -> np.ndarray:
    """(columns, rows): the predictors, covariates and exposures that the rows hold, and NaN for the rest."""
    chunk = Chunk.of(rows)
    titles = set(map(chunk.title, range(len(chunk.names))))
    slots = [
        slot
        for slot in schema.slots(Role.PREDICTOR, Role.COVARIATE, Role.EXPOSURE)
        if not schema.fields[slot].lag and schema.fields[slot].name in titles
    ]
    cells = np.full((len(schema.fields), chunk.n_rows), np.nan)
    if slots:
        fields = tuple(replace(schema.fields[slot], role=Role.EXPOSURE) for slot in slots)
        cells[slots] = join([make() for make in replace(schema, fields=fields).cut(chunk, [], 1)]).values
    return cells


def _ahead(fitted: "FittedChain", last_rows: Block, n_steps: int, future: np.ndarray | None) -> Block:
    """The steps to come, with what `simulated` must be given."""
    schema, bounds = fitted.schema, np.arange(last_rows.n_rows + 1) * n_steps
    values = fitted.typical_rows(bounds[-1])
    lagged, sources = lag_sources(schema)
    values[lagged, ::n_steps] = schema.decoded(last_rows.all_columns())[sources]
    if len(blanks := np.argwhere(np.isnan(values[lagged, ::n_steps]))):
        line, sequence = blanks[0]
        name = schema.fields[lagged[line]].name
        raise InputError(
            f"A forecast goes on from the last {plural(schema.n_leading, 'value')} of {name!r}, which "
            f"sequence {sequence} lacks. Fill the blanks from `expected`, or end the sequence before them"
        )

    if given := [
        slot for slot in schema.slots(Role.PREDICTOR, Role.COVARIATE) if not schema.fields[slot].lag
    ]:
        names = ", ".join(dict.fromkeys(repr(schema.fields[slot].name) for slot in given))
        if future is None or future.shape[1] not in (n_steps, bounds[-1]) or np.isnan(future[given]).any():
            raise InputError(
                f"A forecast needs {names} for the steps to come. "
                f"Give `future`: {n_steps} rows without a blank, for all sequences or for each in turn"
            )
    if future is not None and future.shape[1] in (n_steps, bounds[-1]):
        future = np.tile(future, bounds[-1] // future.shape[1])
        values = np.where(np.isnan(future), values, future)
    return Block(values, bounds=bounds, positions=range(bounds[-1]))


def _summaries(
    fitted: "FittedChain", ahead: Block, firsts: np.ndarray, tails: tuple[float, float]
) -> dict[str, np.ndarray]:
    """By label, (1 or 3, sequences, steps): the mean, and for numbers the interval's ends."""
    n_steps, rng = ahead.n_rows // len(firsts), np.random.default_rng(0)
    n_paths = int(np.clip(_ALL_STEPS // ahead.n_rows, _FEWEST_PATHS, _MOST_PATHS))
    group, found = max(_ALL_STEPS // (n_paths * n_steps), 1), dict[str, list[np.ndarray]]()
    for first in range(0, len(firsts), group):
        own = firsts[first : first + group]
        rows = ahead.take(slice(first * n_steps, (first + len(own)) * n_steps))
        paths = repeated(
            Block(rows.values, bounds=np.arange(len(own) + 1) * n_steps, positions=rows.positions), n_paths
        )
        values = simulated(fitted, paths, np.tile(own, (n_paths, 1)), rng)[0]
        for label, summary in _by_label(fitted, values.reshape(-1, n_paths, len(own), n_steps), tails):
            found.setdefault(label, []).append(summary)
    return {label: np.concatenate(parts, axis=1) for label, parts in found.items()}


def _by_label(
    fitted: "FittedChain", paths: np.ndarray, tails: tuple[float, float]
) -> Iterator[tuple[str, np.ndarray]]:
    schema = fitted.schema
    for slot in schema.slots(Role.MODELLED):
        own = schema.fields[slot]
        cells = paths[schema.slot_of(own.place, Role.LEVEL) if own.change else slot]
        for code, level in enumerate(own.levels or ()):
            yield f"{own.name} = {level}", (cells == code).mean(axis=0)[None]
        if not any(isinstance(level, str | bool) for level in own.levels or ()):
            cells = cells if own.levels is None else np.array(own.levels, float)[cells.astype(int)]
            yield (
                own.name,
                np.array([cells.mean(axis=0), *np.quantile(cells, tails, axis=0, method="nearest")]),
            )
