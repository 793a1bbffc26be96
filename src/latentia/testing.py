"""Check a family of your own against the laws that ours obey."""

import warnings
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from latentia.core.block import Block, join
from latentia.core.statistics import merge
from latentia.core.trees import flatten, take
from latentia.engine.loop import Engine
from latentia.estimators.mixture import Mixture
from latentia.sources.base import Dataset


def check_family(family: Any, X: Any, n_components: int = 2, **options: Any) -> None:
    """Raise an `AssertionError` that names the first law that `family` breaks on the rows `X`.

    `X` should be a few hundred typical rows. `options` go to `Mixture`.
    """
    with warnings.catch_warnings(action="ignore"):
        start = Mixture(n_components, family, n_init=1, max_iter=0, random_state=0, **options).fit(X)
    model, parameters = start._model, start._parameters()
    block = join(start._blocks(start._open(X)).collect(lambda block: block))
    with np.errstate(all="ignore"):
        for law in LAWS:
            try:
                law(model, parameters, block)
            except AssertionError as error:
                raise AssertionError(f"The family breaks this law: {law.__doc__}\n{error}") from None


def _step(model: Any, parameters: Any, block: Block) -> tuple[float, Any]:
    objective, statistics = model.expect(parameters, Dataset.of(block))
    return objective[0], model.maximize(statistics, parameters)


def _assert_same(first: Any, second: Any) -> None:
    assert_allclose(flatten(first), flatten(second), rtol=1e-5, atol=1e-6)


def split_and_merged_equals_whole(model: Any, parameters: Any, block: Block) -> None:
    """The statistics of two parts, merged, are those of the whole."""
    parts = (block.take(rows) for rows in (slice(block.n_rows // 3), slice(block.n_rows // 3, None)))
    objective, statistics = merge(*(model.expect(parameters, Dataset.of(part)) for part in parts))
    whole, stepped = _step(model, parameters, block)
    assert_allclose(
        objective
        - np.sum(model.emissions.log_prior(parameters.emissions))
        - model.weighting.log_prior(parameters.weights),
        whole,
        rtol=1e-10,
    )
    _assert_same(model.maximize(statistics, parameters), stepped)


def weights_equal_repeats(model: Any, parameters: Any, block: Block) -> None:
    """A row of weight 3 counts as three rows."""
    counts = np.arange(block.n_rows) % 3 + 1
    weighted = Block(block.values, counts.astype(float), positions=block.positions)
    found, expected = (
        _step(model, parameters, own)
        for own in (weighted, block.take(np.repeat(np.arange(block.n_rows), counts)))
    )
    assert_allclose(found[0], expected[0], rtol=1e-10)
    _assert_same(found[1], expected[1])


def a_blank_row_adds_nothing(model: Any, parameters: Any, block: Block) -> None:
    """A row with every cell missing has density 1."""
    values = block.all_columns()[:, :1].copy()
    for family in model.emissions.families:
        values[family.columns.index] = np.nan
    assert_allclose(model.log_likelihood(parameters, Block(values)), 0, atol=1e-9)


def the_objective_never_falls(model: Any, parameters: Any, block: Block) -> None:
    """No EM step lowers the objective. If one does, the M-step does not maximize Q for this density."""
    objectives = []
    for _ in range(25):
        objective, parameters = _step(model, parameters, block)
        objectives.append(objective)
    assert (np.diff(objectives) >= -1e-9 * np.abs(objectives[1:])).all(), objectives


def a_fixed_point_is_a_maximum(model: Any, parameters: Any, block: Block) -> None:
    """Where EM comes to rest, the objective is flat. If it is not, the M-step solves another problem."""
    data, rng = Dataset.of(block), np.random.default_rng(0)
    run = Engine().within(1e-6).climb(model, data, parameters)[0]
    assert run.converged, f"EM stopped on {run.stop_reason}"
    # M-steps on reweighted rows give valid parameters nearby, whatever the constraints are.
    for _ in range(8):
        nudged = Block(
            block.values, np.exp(0.01 * rng.standard_normal(block.n_rows)), positions=block.positions
        )
        gain = model.expect(_step(model, run.parameters, nudged)[1], data)[0][0] - run.objective
        assert gain < 1e-5, f"Nearby parameters are better by {gain}"


def samples_have_the_density(model: Any, parameters: Any, block: Block) -> None:
    """Rows drawn from one component have that component's density, which integrates to 1."""
    if model.n_components < 2 or not all(family.can_draw for family in model.emissions.families):
        return
    rng, own, n_rows = np.random.default_rng(0), take(parameters, 0).emissions, 20_000
    values = block.all_columns()[:, rng.integers(block.n_rows, size=n_rows)]
    for family in model.emissions.families:
        values[family.columns.index] = np.nan
    blank, components = Block(values), np.arange(n_rows) % model.n_components
    drawn = Block(
        model.emissions.fill(own, blank, lambda family, part: family.draw(part, blank, components, rng))
    )
    log_densities = model.log_densities(parameters, drawn)
    shares = np.exp(log_densities - np.logaddexp.reduce(log_densities))
    # Under equal weights, each component's posterior probability averages 1 / K.
    assert_allclose(shares.mean(axis=1), 1 / model.n_components, atol=0.008)


LAWS = [
    split_and_merged_equals_whole,
    weights_equal_repeats,
    a_blank_row_adds_nothing,
    the_objective_never_falls,
    a_fixed_point_is_a_maximum,
    samples_have_the_density,
]
