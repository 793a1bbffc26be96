"""When do a restaurant's guests arrive? The data says how many peaks there are."""

import numpy as np
import pyarrow as pa

import latentia

rng = np.random.default_rng(0)
hours = np.r_[rng.normal(8, 0.7, 300), rng.normal(12.5, 0.8, 700), rng.normal(19, 1.3, 1000)]
arrivals = pa.table({"hour": hours})

model = latentia.GaussianMixture("auto", random_state=0).fit(arrivals)
print(model.summary())
latentia.plots.density(model, arrivals).figure.savefig("dining_times.png")
