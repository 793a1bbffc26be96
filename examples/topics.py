"""Find the topics of some texts, let the data say how many, and read a new text with the model."""

import numpy as np

import latentia

THEMES = [
    "match goal team striker league coach season keeper",
    "bank rates inflation market shares bonds growth budget",
    "recipe oven butter flour garlic sauce pepper dough",
    "orbit rocket planet telescope launch comet lunar galaxy",
]

rng = np.random.default_rng(0)
words = np.array([theme.split() for theme in THEMES])
texts = [
    " and the ".join(words[rng.choice(4, size=30, p=mix), rng.integers(8, size=30)])
    for mix in rng.dirichlet([0.1] * 4, size=200)
]

model = latentia.LDA("auto", random_state=0).fit(texts)
print(model.summary())
print("\nCoherence:", model.coherence(texts, n=5).round(2))

new = "The coach put garlic and butter in the sauce before the match."
print(f"\n{new}")
for share, top in zip(model.transform([new])[0], model.top_words(3), strict=True):
    print(f"  {share:4.0%}  {' '.join(word for word, _ in top)}")
