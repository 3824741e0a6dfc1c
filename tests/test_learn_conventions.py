"""The estimators behave as scikit-learn's users expect."""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pandas as pd
import pylops
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import opsolve as ops
from opsolve.learn import LeastSquaresClassifier, LeastSquaresRegressor, RandomFeatures

BOTH = [LeastSquaresRegressor, LeastSquaresClassifier]
X, Y = load_iris(return_X_y=True)


def python(code, **environment):
    options = {"env": os.environ | environment, "cwd": Path(__file__).parent.parent, "text": True}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, **options)


@parametrize_with_checks([kind() for kind in BOTH])
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ == "check_array_api_input":
        # It needs a setting that SciPy reads when it is imported.
        code = (
            f"import pickle; e, check = pickle.loads({pickle.dumps((estimator, check))}); check(e)"
        )
        run = python(code, SCIPY_ARRAY_API="1")
        assert run.returncode == 0, run.stderr
        return
    try:
        check(estimator)
    except SkipTest as reason:
        pytest.fail(f"skipped: {reason}")


@pytest.mark.parametrize("kind", BOTH)
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(
    "name",
    ["representation_invariance", "output_format_predict", "output_format_decision_function"],
)
def test_scikit_learns_multilabel_checks(name):
    check = getattr(estimator_checks, f"check_classifiers_multilabel_{name}")
    check("LeastSquaresClassifier", LeastSquaresClassifier())


def test_several_labels_a_sample():
    X, y = make_multilabel_classification(random_state=0)
    ours, theirs = LeastSquaresClassifier().fit(X, y), RidgeClassifier().fit(X, y)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_scikit_learn_is_optional():
    run = python(
        "import sys, opsolve; assert 'sklearn' not in sys.modules\n"
        "sys.modules['sklearn'] = None; import opsolve.learn"
    )
    assert "pip install 'opsolve[learn]'" in run.stderr


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "c", "a"]),
        np.array(["b", "c", "a"], object),
        np.array([b"b", b"c", b"a"]),
        np.array([-7, 2**60, 3]),
        np.array([2.0, -1.0, 5.0]),
        np.array([True, False, False]),
        np.array(["2020-01", "2021-01", "2019-01"], "datetime64[M]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type(labels):
    classes, codes = np.unique(labels[Y], return_inverse=True)
    predicted = LeastSquaresClassifier().fit(X, labels[Y]).predict(X)
    assert predicted.dtype == labels.dtype
    assert np.array_equal(predicted, classes[RidgeClassifier().fit(X, codes).predict(X)])


@pytest.mark.parametrize("dtype", ["category", "string"])
def test_frames_of_mixed_types(dtype):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 2].astype(int), "c": X[:, 3] > 1})
    labels = pd.Series(np.array(["x", "y", "z"])[Y], dtype=dtype)
    model = LeastSquaresClassifier().fit(frame, labels)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert model.score(frame, labels) == RidgeClassifier().fit(frame, Y).score(frame, Y)


def test_scores_are_not_probabilities():
    assert not hasattr(LeastSquaresClassifier().fit(X, Y), "predict_proba")


def test_a_grid_search_over_a_pipeline():
    grid = {"lam": [0.01, 1e6], "regularizer": [None, ops.Gradient((2, 2))]}
    pipeline = make_pipeline(StandardScaler(), LeastSquaresRegressor())
    grid = {f"leastsquaresregressor__{name}": values for name, values in grid.items()}
    order = np.random.default_rng(0).permutation(len(Y))
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(X[order], Y[order])
    assert search.best_estimator_[-1].lam_ == 0.01
    assert search.best_score_ > 0.9


def test_a_grid_search_over_random_features():
    pipeline = make_pipeline(RandomFeatures(40), LeastSquaresClassifier("auto"))
    grid = {"randomfeatures__gamma": [1e3, "scale"]}
    with warnings.catch_warnings(action="ignore", category=ops.SelectionWarning):
        search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"randomfeatures__gamma": "scale"}
    assert pickle.loads(pickle.dumps(search)).score(X, Y) > 0.95


def test_a_pylops_operator_as_features():
    A = pylops.MatrixMult(X)
    assert np.allclose(LeastSquaresClassifier().fit(A, Y).coef_, RidgeClassifier().fit(X, Y).coef_)


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("lam", [2.0, "auto"])
def test_a_pickle_holds_no_training_data(kind, lam):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 16))
    y = X[:, 0] > 0.5
    model = clone(kind(lam, regularizer=ops.Gradient((4, 4)))).fit(ops.asoperator(X), y)
    saved = pickle.dumps(model)
    assert len(saved) < 2 * len(X)  # Not even one number a sample.
    assert np.array_equal(pickle.loads(saved).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X": X * np.nan}, "Input X contains NaN"),
        ({}, {"X": np.ma.masked_greater(X, 7)}, "X has masked"),
        ({}, {"X": 1j * ops.asoperator(X)}, "Complex data"),
        ({}, {"X": ops.Function(X.dot, lambda y: X.T @ y * np.nan, 4, 150)}, "NaN"),
        ({}, {"X": ops.Function(X.dot, lambda y: 2 * X.T @ y, 4, 150)}, "X: the adjoint"),
        ({}, {"X": ops.asoperator(X[1:])}, "inconsistent numbers of samples"),
        ({}, {"y": np.where(Y, Y, np.nan)}, "Input y contains NaN"),
        ({}, {"sample_weight": Y - 1}, "sample_weight"),
        ({}, {"sample_weight": 0 * Y}, "weight"),
        ({"lam": -1}, {}, "lam"),
        ({"lam": "best"}, {}, "lam"),
        ({"lam": None}, {}, "lam"),
        ({"lam": "discrepancy"}, {}, "lam"),
        ({"regularizer": ops.FFT(4)}, {}, "regularizer must be real"),
        ({"tol": 0}, {}, "tol"),
        ({"stop": -1}, {}, "stop"),
        ({"max_iter": 0}, {}, "max_iter"),
        ({"regularizer": ops.Gradient(5)}, {}, "regularizer has 5 inputs, but X has 4 features"),
    ],
)
def test_bad_input_is_named(kind, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(**options).fit(**{"X": X, "y": Y} | arguments)


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="only one class: 'a'"):
        LeastSquaresClassifier().fit(X, ["a"] * len(X))


@pytest.mark.parametrize("form", [np.asarray, ops.asoperator])
def test_the_number_of_features_is_checked(form):
    with pytest.raises(ValueError, match=r"X has 3 features, but .* is expecting 4"):
        LeastSquaresRegressor().fit(form(X), Y).predict(form(X[:, :3]))


def test_reaching_max_iter_warns():
    with pytest.warns(ops.ConvergenceWarning, match="max_iter was reached") as caught:
        assert LeastSquaresRegressor(max_iter=1).fit(X, Y).n_iter_ == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("names", [["no", "yes"], [0, 1], [3, 5, 9]])
def test_a_classifier_is_validated_on_labels(names, fit_intercept):
    X = np.random.default_rng(0).standard_normal((300, 40))
    y = np.array(names)[X[:, : len(names)].argmax(axis=1)]
    signs = np.where(y[:, None] == names[len(names) == 2 :], 1.0, -1.0)
    lams = [
        kind(ops.Validation(X[60:], t[60:]), fit_intercept=fit_intercept).fit(X[:60], t[:60]).lam_
        for kind, t in [(LeastSquaresClassifier, y), (LeastSquaresRegressor, signs)]
    ]
    assert lams[0] == lams[1]
    with pytest.raises(ValueError, match="labels that the training data lack"):
        LeastSquaresClassifier(ops.Validation(X[:2], [7, 8])).fit(X, y)


@pytest.mark.parametrize("options", [{"lam": "auto"}, {"lam": "cv"}, {"lam": 0, "stop": "auto"}])
@pytest.mark.parametrize("samples", [1, 9])
def test_a_rule_on_constant_features_gives_the_mean(options, samples):
    model = LeastSquaresRegressor(**options).fit(np.full((samples, 3), 0.1), np.arange(samples))
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx((samples - 1) / 2)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_random_features_serve_other_estimators(output):
    X, y = load_iris(return_X_y=True)
    ours, theirs = (
        make_pipeline(RandomFeatures(20), last).set_output(transform=output).fit(X, y)
        for last in (LeastSquaresClassifier(), RidgeClassifier())
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert ours[:-1].get_feature_names_out()[-1] == "randomfeatures19"
