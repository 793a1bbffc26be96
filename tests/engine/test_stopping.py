"""Stopping and racing, on a model whose iterates are known exactly."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from latentia.core.protocols import Model, Penalty
from latentia.engine.loop import Engine
from latentia.engine.race import Race
from latentia.engine.stopping import Stopping

ROWS = SimpleNamespace(n_rows=100, total_weight=100.0, is_sample=False)


@dataclass
class Bowls(Model):
    """A run is (distance, height). Each step multiplies the distance from its optimum by `rate`."""

    rate: float = 0.5
    collapsed_above: float = np.inf

    def non_negative(self, statistics):
        return False

    def expect(self, parameters, data):
        return parameters[:, 1] - parameters[:, 0] ** 2, parameters

    def maximize(self, statistics, previous):
        return statistics * [self.rate, 1]

    def penalty(self, parameters, statistics):
        return Penalty(1 * (parameters[:, 1] > self.collapsed_above), np.zeros(len(parameters)))


def climb(starts, model=None, race=None, **stopping):
    return Engine(Stopping(**stopping), accelerate=False).climb(
        model or Bowls(), ROWS, np.array(starts, float), race
    )


@pytest.mark.parametrize("rate", [0.1, 0.9, 0.998])
def test_the_default_rule_stops_within_its_gap_however_slow_the_steps(rate):
    (run,) = climb([[3, 0]], Bowls(rate))
    assert run.converged
    assert -1e-3 < run.objective <= 0
    np.testing.assert_allclose(run.trace, -9 * rate ** (2.0 * np.arange(run.n_steps + 1)))


def test_a_number_for_tol_looks_only_at_the_last_gain_per_row():
    (run,) = climb([[3, 0]], Bowls(0.998), tol=1e-3)
    assert (run.stop_reason, run.n_steps) == ("tol", 2)


def test_the_other_reasons_to_stop():
    assert [(run.stop_reason, run.n_steps) for run in climb([[3, 0]], tol=0, max_iter=7)] == [("max_iter", 7)]
    assert [(run.stop_reason, run.n_steps) for run in climb([[8, 0]], param_tol=0.6)] == [("param_tol", 4)]
    assert [run.stop_reason for run in climb([[np.nan, 0], [1, 0]])] == ["tol", "not_finite"]


def test_a_falling_run_ends_on_its_last_point_before_the_fall():
    (run,) = climb([[1, 0]], Bowls(2))
    assert (run.stop_reason, run.objective) == ("objective_fell", -4)


def test_a_race_drops_the_hopeless_and_keeps_a_run_that_is_behind_but_fast():
    runs = climb([[1, 0], [1, -500], [400, 50]], race=Race())
    assert [(run.parameters[0, 1], run.stop_reason) for run in runs] == [
        (50, "tol"),
        (0, "outrun"),
        (-500, "outrun"),
    ]
    assert runs[-1].n_steps == Race().first_cull


def test_a_collapsed_run_loses_however_high_it_is():
    runs = climb([[1, 0], [1, 1e6]], Bowls(collapsed_above=1))
    assert [(run.parameters[0, 1], run.collapsed) for run in runs] == [(0, False), (1e6, True)]
