"""Learn a two-dimensional map of handwritten digits, and save vae_digits.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from latentia import VAE

pixels, digits = load_digits(return_X_y=True)
train, test, _, test_digits = train_test_split(pixels > 7, digits, random_state=0)

model = VAE(n_components=2, random_state=0).fit(train)
print(model.summary())
print(f"Held-out log-likelihood per digit: {model.score(test):.2f}")

figure, (curve, codes, decoded) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
curve.plot(model.history_, label="ELBO")
curve.plot(model.validation_history_, label="ELBO, held out")
curve.plot(model.reconstruction_history_, label="reconstruction")
curve.plot(-model.kl_history_, label="minus KL")
curve.set(title="Training", xlabel="epoch", ylabel="nats per digit")
curve.legend()

points = codes.scatter(*model.transform(test).T, c=test_digits, cmap="tab10", vmin=-0.5, vmax=9.5, s=12)
codes.set_title("Codes of unseen digits")
figure.colorbar(points, ticks=range(10))

steps = np.linspace(-2, 2, 12)
images = model.inverse_transform([(x, y) for y in steps[::-1] for x in steps]).reshape(12, 12, 8, 8)
sheet = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]).swapaxes(1, 2).reshape(120, 120)
decoded.imshow(sheet, cmap="gray_r", extent=(-2.2, 2.2, -2.2, 2.2))
decoded.set_title("What each code decodes to")
figure.savefig("vae_digits.png")
