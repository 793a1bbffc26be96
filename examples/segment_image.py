"""Recover four regions from heavy noise, cut one out with a box, and save segment_image.png."""

import matplotlib.pyplot as plt
import numpy as np

from latentia import vision

y, x = np.mgrid[:200, :300]
truth = (y > 140 + 15 * np.sin(x / 30)).astype(int)
truth[np.hypot(y - 70, x - 80) < 45] = 2
truth[np.abs(y - 70) + np.abs(x - 215) < 55] = 3
colours = np.array([[110, 130, 160], [100, 140, 100], [170, 140, 100], [150, 100, 130]])
image = np.random.default_rng(0).normal(colours[truth], 40).clip(0, 255).astype(np.uint8)

panels = {
    "Noisy image": image,
    "Plain mixture": vision.overlay(image, vision.segment(image, 4, smoothness=0), opacity=1),
    "With the Potts prior": vision.overlay(image, vision.segment(image), opacity=1),
    "Cut out with a box": vision.overlay(image, vision.segment(image, box=(20, 10, 120, 115))),
}
figure, axes = plt.subplots(2, 2, figsize=(8, 5.8), layout="constrained")
for panel, (title, picture) in zip(axes.flat, panels.items(), strict=True):
    panel.imshow(picture)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("segment_image.png")
print("Regions found:", vision.segment(image).max() + 1)
