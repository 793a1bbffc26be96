"""Has a user with no orders left, or do they seldom order? It depends on how long we have watched."""

import numpy as np
import pyarrow as pa

import latentia
from latentia.families import Poisson

rng = np.random.default_rng(0)
days = rng.integers(7, 366, 5000)
rates = rng.choice([0.0005, 0.02, 0.2], 5000, p=[0.25, 0.45, 0.3])
users = pa.table({"days": days, "orders": rng.poisson(rates * days)})

model = latentia.Mixture(3, family={"orders": Poisson(exposure="days")}, random_state=0).fit(users)
print(model.summary(), "\n")

for watched in (7, 60, 365):
    gone = model.predict_proba(pa.table({"days": [watched], "orders": [0]}))[0, 0]
    print(f"No orders in {watched} days: {gone:.0%} likely to have left")
