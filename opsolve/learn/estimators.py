"""The regressor and the classifier: checks and label coding around one call of `solve`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d, compute_sample_weight
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from opsolve.core.checks import float_type
from opsolve.core.dottest import verify_adjoints
from opsolve.core.foreign import Matrix, asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.learn.centring import Centred, as_design, centred
from opsolve.selection.rules import Rule, Validation, as_rule
from opsolve.selection.subject import generic_vector, used_rows
from opsolve.solvers.stopping import Verdict
from opsolve.solving.front import run
from opsolve.solving.request import as_request

# The discrepancy principle needs the noise level, which labelled samples do not come with.
_WORDS = StrOptions({"auto", "gcv", "cv", "holdout", "lcurve"})
_REASONS = {Verdict.MAXITER.value: "max_iter was reached; raise it or lam, or loosen tol"}


class _LeastSquares(BaseEstimator):
    """The linear model `X @ coef_.T + intercept_`."""

    # `solve` checks the other parameters, under the same names.
    _parameter_constraints: ClassVar[dict] = {
        "lam": [Interval(Real, 0, None, closed="left"), _WORDS, Rule],
        "stop": [Interval(Integral, 0, None, closed="left"), _WORDS, Rule, None],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        lam: Any = 1.0,
        *,
        regularizer: Any = None,
        fit_intercept: bool = True,
        stop: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.lam, self.regularizer, self.fit_intercept = lam, regularizer, fit_intercept
        self.stop, self.tol, self.max_iter = stop, tol, max_iter
        self.random_state = random_state

    def _features(self, X: Any, reset: bool) -> Any:
        """X as a 2-D array of its own type, a matrix in compressed rows or an `Operator`."""
        X = X._matrix if type(X) is Matrix else X
        if not hasattr(X, "matvec"):
            if np.ma.is_masked(X):
                raise ValueError("X has masked entries; fill or drop them first")
            return validate_data(self, X, accept_sparse="csr", reset=reset)
        X = asoperator(X, name="X")
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported; opsolve.solve takes complex operators")
        if 0 in X.shape:
            raise ValueError(f"X needs at least one sample and one feature, got shape {X.shape}")
        return validate_data(self, X, skip_check_array=True, reset=reset)

    def _inputs(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
        self._validate_params()
        X = self._features(X, reset=True)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if np.ma.is_masked(y):
            raise ValueError("y has masked entries; drop those samples first")
        y = y.toarray() if scipy.sparse.issparse(y) else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        if len(y) != X.shape[0]:
            found = [X.shape[0], len(y)]
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {found}")
        if sample_weight is not None:
            sample_weight = _check_sample_weight(
                sample_weight, y, dtype=np.float64, ensure_non_negative=True
            )
        return X, y, sample_weight

    def _fit(self, X: Any, y: Array, weights: Array | None, code: Callable[[Any], Array]) -> None:
        """Fit `code(y)`: float64 targets, a vector or one column for each."""
        if weights is not None and not (np.isfinite(weights).all() and (weights >= 0).all()):
            raise ValueError("sample_weight and class_weight must be finite and not negative")
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero for every sample; one must be positive")
        if isinstance(X, Operator):
            verify_adjoints(X, "X")
        G = None if self.regularizer is None else asoperator(self.regularizer, name="regularizer")
        if G is not None and G.dtype.kind == "c":
            raise ValueError("regularizer must be real, since the weights are")
        if G is not None and G.shape[1] != X.shape[1]:
            raise ValueError(
                f"regularizer has {G.shape[1]} inputs, but X has {X.shape[1]} features"
            )
        dtype, options, targets = float_type(X.dtype), self._rules(), code(y)
        scored = any(isinstance(value, Rule) for value in options.values())
        if self.fit_intercept:
            A, data, weights, mean, level = centred(X, targets, weights, scored)
        else:
            A, data = as_design(X), targets
            mean, level = np.zeros(A.shape[1]), np.zeros(targets.shape[1:])
        options = {name: _about(value, mean, level, code) for name, value in options.items()}
        if scored and not used_rows(A._apply(generic_vector(A)), weights).any():
            options = {"lam": 1.0}  # No feature varies, so the weights are zero whatever is chosen.
        tol = (1e-4 if dtype == np.float32 else 1e-5) if self.tol is None else self.tol
        options |= {"regularizer": G, "tol": tol, "maxiter": self.max_iter}
        result = run(as_request(A, data, weights=weights, **options), 2, _REASONS)
        x = result.x.reshape(A.shape[1], *targets.shape[1:])
        self.coef_ = np.ascontiguousarray(x.T, dtype)
        self.intercept_ = np.asarray(level - mean @ x, dtype)[()]
        self.lam_, self.selection_ = result.lam, result.selection
        self.n_iter_ = 1 if result.method in ("svd", "qr") else result.iterations

    def _rules(self) -> dict[str, Any]:
        """lam and stop, with seeded rules for words."""
        options = {"lam": self.lam, "stop": self.stop}
        for name, value in options.items():
            if isinstance(value, str):
                seed = check_random_state(self.random_state or 0).randint(2**31 - 1)
                # A model is judged by its predictions, whereas "auto" in `solve` aims at x.
                options[name] = as_rule("gcv" if value == "auto" else value, name, seed)
        return options

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._features(X, reset=False)
        x = self.coef_.T.astype(float)
        scores = as_design(X)._apply_flat(np.ascontiguousarray(x)) + self.intercept_
        if isinstance(X, Operator) and not np.isfinite(scores).all():
            raise ValueError("Input X contains NaN or infinity")
        return scores.astype(np.result_type(float_type(X.dtype), self.coef_), copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _about(rule: Any, mean: Array, level: Array, code: Callable[[Any], Array]) -> Any:
    """A rule whose own data, if it has any, are coded and centred as the training data are."""
    if not isinstance(rule, Validation):
        return rule
    A, data = asoperator(rule.A, name="Validation's A"), code(rule.data)
    if A.shape[1] != len(mean) or data.shape != (A.shape[0], *np.shape(level)):
        raise ValueError(
            f"Validation needs {len(mean)} features and targets like the training targets, "
            f"got shapes {A.shape} and {np.shape(rule.data)}"
        )
    return replace(rule, A=Centred(A, mean), data=data - level)


def _as_targets(y: Any) -> Array:
    return check_array(y, ensure_2d=False, dtype=float, input_name="y")


def _signs(classes: Array | None, y: Any) -> Array:
    """Targets of 1 and -1 for labels among `classes`, or for a matrix of indicators."""
    if classes is None:
        return np.where(_as_targets(y) > 0, 1.0, -1.0)
    found, codes = np.unique(column_or_1d(y), return_inverse=True)
    members = found[:, None] == classes
    if unknown := found[~members.any(axis=1)].tolist():
        raise ValueError(f"Validation has labels that the training data lack: {unknown}")
    return np.where(members[:, 1:] if len(classes) == 2 else members, 1.0, -1.0)[codes]


class LeastSquaresRegressor(MultiOutputMixin, RegressorMixin, _LeastSquares):
    """Minimise `sum_i s_i (X w + b - y)_i^2 + lam |G w|^2` over the weights w and the bias b.

    X may be an array of any real type, a memory map, a DataFrame, a sparse matrix or an operator.
    Of several minimisers, the one with the least `|w|` is found.

    Parameters
    ----------
    lam
        The penalty's weight, as `Ridge`'s alpha; or a rule that `solve` takes. "auto" is "gcv".
    regularizer
        G, any operator with one input for each feature. By default the identity.
    fit_intercept
        Whether there is a bias. It is never penalised.
    stop
        Regularise by stopping after this many steps, or by a rule. Use it with `lam=0`.
    tol
        The relative error of the weights to aim at: by default 1e-5, or 1e-4 for float32 features.
    max_iter
        A safety limit. Reaching it gives a `ConvergenceWarning`.
    random_state
        The seed of a rule that is given by its name; None is the same as 0.

    Attributes
    ----------
    coef_, intercept_
        w, of shape (features,) or (targets, features) as y has one axis or two, and b.
    lam_, n_iter_
        The lam used, and the steps taken. A direct solve of a small problem counts as one.
    selection_
        The values that a rule tried and their scores, or None.

    Examples
    --------
    >>> model = LeastSquaresRegressor(lam=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(6)
    array([21.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to targets of shape (samples,) or (samples, targets)."""
        X, y, weights = self._inputs(X, y, sample_weight)
        self._fit(X, y, weights, _as_targets)
        return self

    def predict(self, X: Any) -> Array:
        """Return `X @ coef_.T + intercept_`."""
        return self._scores(X)


class LeastSquaresClassifier(ClassifierMixin, _LeastSquares):
    """Regress on targets of 1 for a sample's own class and -1 for the others.

    Two classes share one target. The scores are not probabilities; `CalibratedClassifierCV` turns
    them into some.

    Parameters
    ----------
    lam, regularizer, fit_intercept, stop, tol, max_iter, random_state
        As in `LeastSquaresRegressor`.
    class_weight
        A dictionary from labels to factors on their samples' weights, or "balanced".

    Attributes
    ----------
    classes_
        The labels, sorted.
    coef_, intercept_
        One row and one bias for each class; with two classes, only for the second.
    lam_, n_iter_, selection_
        As in `LeastSquaresRegressor`.

    Examples
    --------
    >>> model = LeastSquaresClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _parameter_constraints: ClassVar[dict] = {
        **_LeastSquares._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        lam: Any = 1.0,
        *,
        regularizer: Any = None,
        fit_intercept: bool = True,
        class_weight: dict | str | None = None,
        stop: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            lam,
            regularizer=regularizer,
            fit_intercept=fit_intercept,
            stop=stop,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one label a sample, or to a matrix of 0 and 1 with a column for each label."""
        X, y, weights = self._inputs(X, y, sample_weight)
        check_classification_targets(y.astype(str) if y.dtype.kind == "S" else y)
        if multilabel := is_multilabel(y):
            classes = np.arange(y.shape[1])
        else:
            y = column_or_1d(y, warn=True)
            classes = np.unique(y)
            if len(classes) < 2:
                raise ValueError(
                    "The classifier needs samples of at least 2 classes, but the data contains "
                    f"only one class: {classes.tolist()[0]!r}"
                )
        if self.class_weight:
            factors = compute_sample_weight(self.class_weight, y)
            weights = factors if weights is None else factors * weights
        self._fit(X, y, weights, partial(_signs, None if multilabel else classes))
        self.classes_, self._indicator = classes, y.dtype if multilabel else None
        return self

    def decision_function(self, X: Any) -> Array:
        """Return a column of scores for each class; with two, a vector for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the label with the highest score, or the matrix of labels with positive ones."""
        scores = self.decision_function(X)
        if self._indicator is not None:
            return (scores > 0).astype(self._indicator)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]
