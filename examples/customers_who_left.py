"""Who was active and then left? A hidden Markov model in which nobody comes back from the second state."""

import numpy as np
import pyarrow as pa

import latentia

rng = np.random.default_rng(0)
n_customers, n_weeks = 300, 40
has_left = np.arange(n_weeks) >= rng.geometric(0.03, (n_customers, 1))
history = pa.table(
    {
        "customer": np.repeat(np.arange(n_customers), n_weeks),
        "week": np.tile(np.arange(n_weeks), n_customers),
        "visits": rng.poisson(np.where(has_left, 0.02, 1.5)).ravel(),
    }
)

one_way = {"startprob": [1, 0], "transmat": [[0.9, 0.1], [0, 1]]}
model = latentia.HMM(2, id="customer", time="week", init=one_way, random_state=0).fit(history)
print(model.summary())

gone = model.filter(history)[n_weeks - 1 :: n_weeks, 1] > 0.5
print(f"\nGone by the last week: {gone.sum()}. In truth: {has_left[:, -1].sum()}.")
latentia.plots.regimes(model, history).figure.savefig("customers.png")
