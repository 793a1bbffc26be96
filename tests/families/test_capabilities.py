"""The core is enough for a new family, even one that wraps another and reads a further column."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd
import pytest

import latentia
from latentia import HMM, InputError, Mixture
from latentia.core.arguments import learnt
from latentia.core.block import Block
from latentia.families import Exponential, Family, GammaPrior, stored
from latentia.families.columns import Role
from latentia.families.poisson import Rates

RNG = np.random.default_rng(0)
IS_SLOW, SIZES = np.arange(400) // 50 % 2, RNG.integers(1, 20, 400)
JOBS = pd.DataFrame({"size": SIZES, "time": SIZES * RNG.exponential(1 + 40 * IS_SLOW)})


@stored
@dataclass(frozen=True, eq=False)
class Per(Family):
    """Each value, divided by its row's exposure, follows the inner family."""

    name = "per"
    parameter_type = Rates

    inner: Family = None
    exposure: str = ""
    _: KW_ONLY
    bound: Family = learnt()

    @property
    def inputs(self):
        return {Role.EXPOSURE: [self.exposure]}

    def bind(self, columns, pool):
        family = super().bind(columns, pool)
        return replace(family, bound=self.inner.bind(columns, family.divided(pool)))

    def calibration(self):
        return self.bound.calibration()

    def calibrated(self, calibration):
        return replace(self, bound=replace(self.inner, columns=self.columns).calibrated(calibration))

    def divided(self, block):
        return Block(block.all_columns() / self.sizes(block), block.weights)

    def sizes(self, block):
        return block.columns([self.columns.exposure.slot])[0]

    def density(self, parameters, missing):
        def evaluate(block):
            x = self.divided(block).columns(self.columns.index)
            features = np.vstack([np.ones_like(x), x / self.bound.unit[:, None]])
            return self.bound.coefficients(parameters) @ features, lambda weights: weights @ features.T

        return evaluate

    def log_base(self, block):
        return -np.log(self.sizes(block))

    def maximize(self, statistics, previous):
        return self.bound.maximize(statistics, previous)

    def start(self, block, weights):
        return self.bound.start(self.divided(block), weights)

    def domains(self, parameters, n_components):
        return self.bound.domains(parameters, n_components)

    def marginals(self, parameters, n_components):
        return self.bound.marginals(parameters, n_components)

    def draw(self, parameters, block, components, rng):
        return self.bound.draw(parameters, block, components, rng) * self.sizes(block)


@pytest.mark.parametrize("kind", [Mixture, HMM])
def test_a_wrapper_with_only_the_core_is_searched_chosen_saved_and_updated(kind, tmp_path):
    model = kind("auto", {"time": Per(Exponential(), "size")}, random_state=0).fit(JOBS)
    expected = kind(2, "exponential", random_state=0).fit((JOBS.time / JOBS["size"]).to_frame())
    np.testing.assert_allclose(model.rates_, expected.rates_, rtol=1e-3)
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_ - np.log(SIZES).sum(), abs=2e-3)
    assert set(model.sample(20)[0]["size"]) == {np.quantile(SIZES, 0.5, method="higher")}
    model.save(tmp_path / "model")
    assert latentia.load(tmp_path / "model").partial_fit(JOBS).score(JOBS) == model.partial_fit(JOBS).score(
        JOBS
    )


def test_a_capability_that_it_lacks_is_refused_and_its_input_is_checked():
    family = {"time": Per(Exponential(), "size")}
    with pytest.raises(InputError, match="per family takes no GammaPrior"):
        Mixture(2, family, prior={"per": GammaPrior()}).fit(JOBS)
    with pytest.raises(InputError, match="'size', row 0: -1 cannot be an exposure"):
        Mixture(2, family).fit(JOBS.assign(size=np.r_[-1, SIZES[1:]]))
