"""Find the two kinds of eruption of Old Faithful, and save their picture as faithful.png."""

from pathlib import Path

import pyarrow.csv
from matplotlib.figure import Figure

import latentia

geyser = pyarrow.csv.read_csv(Path(__file__).parent / "data" / "faithful.csv")
model = latentia.GaussianMixture(n_components="auto", random_state=0).fit(geyser)
print(model.summary())

figure = Figure(figsize=(10, 3.7), layout="constrained")
left, right = figure.subplots(1, 2)
latentia.plots.clusters(model, geyser, ax=left).get_legend().remove()
latentia.plots.density(model, geyser, "waiting", ax=right)
left.set(xlabel="eruption (minutes)", ylabel="waiting time (minutes)")
right.set(xlabel="waiting time (minutes)")
figure.savefig("faithful.png", dpi=90)
