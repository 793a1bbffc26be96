"""Check a family of your own against the laws that ours obey."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from latentia.backends.dataset import Dataset
from latentia.core.block import Block, join
from latentia.core.documentation import documented
from latentia.core.statistics import merge
from latentia.core.trees import ArrayTree, flatten, take
from latentia.core.types import Rows
from latentia.engine.loop import Engine
from latentia.estimators.mixture import Mixture
from latentia.families import CustomFamily, FamilyChoice
from latentia.families.integration import Mass, integrate
from latentia.models.latents.mixture import MixtureModel, MixtureParameters

_MASS_TOLERANCE = 0.02  # Beyond the sampling error. Less would fail tails that the proposal reaches poorly.


@documented()
def check_family(
    family: FamilyChoice, X: Rows, n_components: int = 2, *, conditional: bool = False, **options: Any
) -> None:
    """Raise an `AssertionError` that names the first law that `family` breaks on the rows `X`.

    Parameters
    ----------
    family : Family
        Usually an instance of your own `CustomFamily` or `NumericalFamily`.
    X : array or frame of shape (n_rows, n_columns)
        A few hundred typical rows.
    n_components : int
        The size of the mixture in which the laws are tried.
    conditional : bool
        Whether the density is given part of its row, as that of counts is given their total. It is then
        not asked to integrate to 1.
    **options
        Further arguments for `Mixture`.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> counts = np.random.default_rng(0).poisson([[2]] * 100 + [[15]] * 100)
    >>> latentia.testing.check_family(latentia.families.Poisson(), counts)
    """
    with warnings.catch_warnings(action="ignore"):
        start = Mixture(n_components, family, n_init=1, max_iter=0, random_state=0, **options).fit(X)
    model, parameters = start.model_.model, start.model_.parameters
    block = join(start.model_.blocks(start.read(X)).collect(lambda block: block))
    with np.errstate(all="ignore"):
        for law in LAWS + ([] if conditional else [the_density_integrates_to_one]):
            try:
                law(model, parameters, block)
            except AssertionError as error:
                raise AssertionError(f"The family breaks this law: {law.__doc__}\n{error}") from None


def _step(
    model: MixtureModel, parameters: MixtureParameters, block: Block
) -> tuple[float, MixtureParameters]:
    objective, statistics = model.expect(parameters, Dataset.of(block))
    return objective[0], model.maximize(statistics, parameters)


def _assert_same(first: ArrayTree, second: ArrayTree) -> None:
    assert_allclose(flatten(first), flatten(second), rtol=1e-5, atol=1e-6)


def split_and_merged_equals_whole(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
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


def weights_equal_repeats(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
    """A row of weight 3 counts as three rows."""
    counts = np.arange(block.n_rows) % 3 + 1
    weighted = Block(block.values, counts.astype(float), positions=block.positions)
    found, expected = (
        _step(model, parameters, own)
        for own in (weighted, block.take(np.repeat(np.arange(block.n_rows), counts)))
    )
    assert_allclose(found[0], expected[0], rtol=1e-10)
    _assert_same(found[1], expected[1])


def a_blank_row_adds_nothing(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
    """A row with every cell missing has density 1."""
    values = block.all_columns()[:, :1].copy()
    for family in model.emissions.families:
        values[family.columns.index] = np.nan
    assert_allclose(model.log_likelihood(parameters, Block(values)), 0, atol=1e-9)


def the_objective_never_falls(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
    """No EM step lowers the objective. If one does, the M-step does not maximize Q for this density."""
    objectives = []
    for _ in range(25):
        objective, parameters = _step(model, parameters, block)
        objectives.append(objective)
    assert (np.diff(objectives) >= -1e-9 * np.abs(objectives[1:])).all(), objectives


def a_fixed_point_is_a_maximum(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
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


def samples_have_the_density(model: MixtureModel, parameters: MixtureParameters, block: Block) -> None:
    """Rows drawn from one component have that component's density."""
    if model.n_components < 2 or not all(own.can_draw for own in model.emissions.having(CustomFamily)):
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


def the_density_integrates_to_one(model: Any, parameters: Any, block: Block) -> None:
    """Each component's density, with all its constants, integrates or sums to 1."""
    rng, fitted = np.random.default_rng(0), Engine().within(1).climb(model, Dataset.of(block), parameters)[0]
    shares = model.responsibilities(fitted.parameters, block)
    for family, own in zip(model.emissions.families, take(fitted.parameters, 0).emissions, strict=True):
        if not isinstance(family, CustomFamily):
            continue
        x = block.columns(family.columns.index).T
        complete = ~np.isnan(x).any(axis=1)
        for k, share in enumerate(shares[:, complete]):
            if family.can_draw:
                rows = np.asarray(family.sample(own, np.full(5000, k), rng), float)
            elif share.sum() > 20:
                rows = x[complete][rng.random(len(share)) < share]
            else:
                continue
            _assert_unit_mass(
                lambda x, f=family, p=own, k=k: f.log_density(p, x)[:, k], rows, family.can_draw, rng
            )


def _assert_unit_mass(
    log_density: Callable[..., np.ndarray], rows: np.ndarray, are_drawn: bool, rng: np.random.Generator
) -> None:
    whole = (rows == np.rint(rows)).all(axis=0)
    if np.linalg.matrix_rank(rows - rows[0]) < rows.shape[1] or _has_point_mass(rows[:, ~whole], are_drawn):
        return  # No integral over the columns applies.
    mass = integrate(log_density, rows, whole, rng)
    if _could_be_one(mass):
        return
    # Whole numbers in the data may be rounded measurements. Those that the family draws are counts.
    if whole.any() and not are_drawn:
        unrounded = integrate(
            log_density, rows + whole * rng.uniform(-0.5, 0.5, rows.shape), np.zeros_like(whole), rng
        )
        if unrounded.is_reliable and _could_be_one(unrounded):
            return
    # A regression is the density of one column given the others.
    is_regression = rows.shape[1] > 1 and any(
        all(_is_conditional(log_density, rows, column, row, rng) for row in rows[:: len(rows) // 4])
        for column in range(rows.shape[1])
    )
    assert is_regression, (
        f"Over the range of its rows, a component's density has the mass {mass.inside:.3g}. "
        "If it is a density given some of the columns, pass conditional=True"
    )


def _has_point_mass(measurements: np.ndarray, are_drawn: bool) -> bool:
    """As a hurdle has. Rounded data ties all along its range, so there only a tie at either end counts."""
    return any(
        max(np.mean(column == column.min()), np.mean(column == column.max())) > (0.01 if are_drawn else 0.1)
        for column in measurements.T
    )


def _could_be_one(mass: Mass) -> bool:
    slack = _MASS_TOLERANCE + 4 * mass.error
    return mass.inside < 1 + slack and (mass.anywhere > 1 - 2 * slack or not mass.is_reliable)


def _is_conditional(
    log_density: Callable[..., np.ndarray],
    rows: np.ndarray,
    column: int,
    row: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Whether the density integrates to 1 over one column, with the others as in `row`."""
    own, is_free = rows[:, [column]], np.arange(len(row)) == column
    is_discrete = (own == np.rint(own)).all(axis=0)
    mass = integrate(lambda values: log_density(np.where(is_free, values, row)), own, is_discrete, rng)
    return _could_be_one(mass) and mass.inside > 0.4  # At the edge of the rows, half may lie beyond them.


LAWS = [
    split_and_merged_equals_whole,
    weights_equal_repeats,
    a_blank_row_adds_nothing,
    the_objective_never_falls,
    a_fixed_point_is_a_maximum,
    samples_have_the_density,
]
