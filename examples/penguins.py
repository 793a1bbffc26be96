"""A table with measurements, categories and blanks: find its segments, then fill it in."""

from pathlib import Path

import latentia
from latentia.tables import read_table

table = read_table(str(Path(__file__).parent / "data" / "penguins.csv")).frame
penguins = table.drop_columns(["species", "sex", "year"])

model = latentia.Mixture("auto", random_state=0).fit(penguins)
print(model.summary())
latentia.plots.clusters(model, penguins).figure.savefig("penguins.png")

filled = latentia.Imputer(random_state=0).fit_transform(table)
print("\nBefore:", table.slice(3, 1).to_pylist(), "\nAfter: ", filled.slice(3, 1).to_pylist())
