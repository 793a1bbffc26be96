"""A Bernoulli mixture learns ten prototypes of handwritten digits, without their labels."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import latentia

ink = load_digits().data > 7
model = latentia.Mixture(10, "bernoulli", random_state=0).fit(ink)

figure = Figure(figsize=(10, 1.4), layout="constrained")
for ax, prototype, share in zip(figure.subplots(1, 10), model.probabilities_, model.weights_, strict=True):
    ax.imshow(prototype.reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{share:.0%}", xticks=[], yticks=[])
figure.savefig("digits.png")
print(f"Log-likelihood per digit: {model.score(ink):.2f}")
