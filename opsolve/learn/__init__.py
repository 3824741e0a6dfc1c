"""Linear models for supervised learning, as scikit-learn estimators."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "opsolve.learn needs scikit-learn: pip install 'opsolve[learn]'", name=error.name
    ) from error

from opsolve.learn.estimators import LeastSquaresClassifier, LeastSquaresRegressor
from opsolve.learn.features import RandomFeatures

__all__ = ["LeastSquaresClassifier", "LeastSquaresRegressor", "RandomFeatures"]
