"""A model of your own: two regression lines. latentia adds restarts, acceleration and stopping."""

import numpy as np
from scipy import special, stats

import latentia


class TwoLines:
    def initialize(self, data, rng):
        return {
            "weights": np.full(2, 0.5),
            "lines": rng.normal(size=(2, 2)),
            "noise": np.full(2, data[:, 2].std()),
        }

    def expect(self, parameters, data):
        means = data[:, :2] @ parameters["lines"].T
        joint = np.log(parameters["weights"]) + stats.norm.logpdf(data[:, 2:], means, parameters["noise"])
        shares = special.softmax(joint, axis=1)
        return special.logsumexp(joint, axis=1).sum(), np.einsum("nk,ni,nj->kij", shares, data, data)

    def maximize(self, sums, previous):
        rows = sums[:, 0, 0]
        lines = np.linalg.solve(sums[:, :2, :2], sums[:, :2, 2:])[..., 0]
        squares = sums[:, 2, 2] - np.vecdot(lines, sums[:, :2, 2])
        return {"weights": rows / rows.sum(), "lines": lines, "noise": np.sqrt(squares / rows)}


rng = np.random.default_rng(0)
x = rng.uniform(0, 4, 400)
y = np.where(rng.random(400) < 0.3, 1 + 2 * x, 6 - x) + rng.normal(0, 0.4, 400)

result = latentia.em(TwoLines(), np.c_[np.ones(400), x, y], random_state=0)
for intercept, slope in result.parameters_["lines"]:
    print(f"y = {intercept:.1f} {slope:+.1f} x")
