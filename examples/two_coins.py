"""Five sets of ten tosses, each with one of two unmarked coins. Watch EM find the coins' biases."""

import latentia
from latentia.families import Binomial

heads = [[5], [9], [8], [4], [7]]
model = latentia.Mixture(2, Binomial(trials=10), init={"probabilities": [0.6, 0.5]}, fixed="weights")

walk = model.stepper(heads)
for step in range(1, 4):
    walk.e_step().m_step()
    print(f"Step {step}: {walk.parameters['probabilities'].ravel().round(4)}, {walk}")

print("In the limit:", model.fit(heads).probabilities_.ravel().round(4))
