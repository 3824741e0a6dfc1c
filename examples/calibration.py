"""Least-squares scores are not probabilities; scikit-learn's calibration makes some of them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.datasets import make_classification
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split

from opsolve.learn import LeastSquaresClassifier

X, y = make_classification(20_000, n_clusters_per_class=1, class_sep=0.8, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

scores = LeastSquaresClassifier().fit(X, y).decision_function(X_test)
print(f"{np.mean(abs(scores) > 1):.0%} of the scores lie outside the targets' range of -1 to 1")
guesses = {"scores, rescaled and clipped": np.clip((scores + 1) / 2, 0, 1)}
for method in ("sigmoid", "isotonic"):
    model = CalibratedClassifierCV(LeastSquaresClassifier(), method=method).fit(X, y)
    guesses[method] = model.predict_proba(X_test)[:, 1]

figure, ax = plt.subplots(figsize=(5.5, 4.5), layout="constrained")
for name, chances in guesses.items():
    print(f"{name}: Brier score {brier_score_loss(y_test, chances):.4f}")
    CalibrationDisplay.from_predictions(y_test, chances, n_bins=10, name=name, ax=ax)
ax.set(xlabel="predicted probability", ylabel="share of positive samples")
figure.savefig("calibration.png", dpi=80)
