"""Track two balls that cross in flickering light, and save track_motion.png."""

import matplotlib.pyplot as plt
import numpy as np

from latentia.vision import BackgroundModel, Tracker, draw_boxes

random = np.random.default_rng(0)
y, x = np.mgrid[:180, :320]
lawn = np.array([70, 130, 60]) * (1 + 0.2 * np.sin(x / 9) * np.cos(y / 13))[..., None]


def ball(centre_x, centre_y):
    return np.hypot(x - centre_x, y - centre_y) < 14


def film(step):
    picture = lawn.copy()
    balls = {(220, 60, 50): (3 * step - 50, 30 + step), (60, 90, 230): (370 - 3 * step, 160 - step)}
    for centre_x, centre_y in balls.values():
        picture[ball(centre_x + 10, centre_y + 10)] *= 0.65  # Its shadow.
    for colour, centre in balls.items():
        picture[ball(*centre)] = colour
    light = random.normal(1, 0.08)
    return random.normal(light * picture, 4).clip(0, 255).astype(np.uint8)


model, tracker = BackgroundModel(), Tracker()
figure, axes = plt.subplots(2, 3, figsize=(11, 4.6), layout="constrained")
panels = dict(zip([45, 68, 95], axes.T, strict=True))
for step in range(100):
    frame = film(step)
    mask = model.apply(frame)
    boxes = tracker.update(mask)
    if step in panels:
        print(step, boxes)
        above, below = panels[step]
        above.imshow(draw_boxes(frame, boxes))
        above.set_title(f"Frame {step}")
        below.imshow(mask, cmap="gray")
plt.setp(axes, xticks=[], yticks=[])
figure.savefig("track_motion.png")
