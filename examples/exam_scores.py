"""Two classes sat one exam, and the marks were mixed up. Which class is a mark of 70 from?"""

import numpy as np

import latentia

rng = np.random.default_rng(0)
marks = np.r_[rng.normal(85, 5, 400), rng.normal(60, 6, 600)][:, None]

model = latentia.GaussianMixture(2, random_state=0).fit(marks)
print(model.summary())
print("\nA mark of 70, by the fitted model:", model.predict_proba([[70]]).round(3))

truth = latentia.GaussianMixture.from_parameters(weights=[0.6, 0.4], means=[60, 85], covariances=[36, 25])
print("And by the true one:", truth.predict_proba([[70]]).round(3))
