"""Classify handwritten digits by least squares: MNIST, or scikit-learn's 8 x 8 digits."""

import argparse
import gzip
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import opsolve as ops
from opsolve.learn import LeastSquaresClassifier, RandomFeatures


def read_idx(folder, name):
    """An IDX file of bytes, gzipped or not."""
    pattern = name.replace("-idx", "[-.]idx") + "*"
    path = next((path for path in sorted(Path(folder).glob(pattern)) if path.is_file()), None)
    if path is None:
        raise SystemExit(f"{folder} has no {name} or {name}.gz")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(folder):
    """Training features, test features, training labels and test labels. Pixels are 0 to 1."""
    if folder is None:
        X, y = load_digits(return_X_y=True)
        return train_test_split(X / 16, y, test_size=0.25, random_state=0)
    images = [read_idx(folder, f"{part}-images-idx3-ubyte") for part in ("train", "t10k")]
    labels = [read_idx(folder, f"{part}-labels-idx1-ubyte") for part in ("train", "t10k")]
    return [part.reshape(len(part), -1) / 255 for part in images] + labels


def best(lams, regularizer, X, y, X_valid, y_valid):
    """Fit on the training part, and choose on the validation part."""
    models = [LeastSquaresClassifier(lam, regularizer=regularizer).fit(X, y) for lam in lams]
    return max(models, key=lambda model: model.score(X_valid, y_valid))


def textbook(X, y, lam):
    """The weights from the normal equations, with a column of ones for the unpenalised bias."""
    A = np.column_stack([X, np.ones(len(X))])
    targets = np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    penalty = lam * np.diag(np.r_[np.ones(X.shape[1]), 0])
    return np.linalg.solve(A.T @ A + penalty, A.T @ targets)[:-1].T


def draw(models, shape, factor, X_test, y_test):
    figure = plt.figure(figsize=(10, 6.6), layout="constrained")
    *strips, bottom = figure.subfigures(3, height_ratios=[1, 1, 3.2])
    for strip, (name, model) in zip(strips, models.items(), strict=True):
        strip.suptitle(f"Weights: {name}, lam = {model.lam_:g}")
        limit = np.percentile(abs(model.coef_), 98)
        for ax, label, image in zip(
            strip.subplots(1, 10), model.classes_, model.coef_, strict=True
        ):
            ax.imshow(image.reshape(shape), cmap="RdBu_r", vmin=-limit, vmax=limit)
            ax.set(xticks=[], yticks=[], xlabel=label)
    left, right = bottom.subplots(1, 2)
    ConfusionMatrixDisplay.from_estimator(
        models["smooth"], X_test, y_test, ax=left, colorbar=False, text_kw={"size": 7}
    )
    left.set_title("Test digits, smooth weights")
    ops.plot.singular_values(factor, ax=right).set_title("The centred training pixels")
    right.set_ylim(bottom=1e-4)
    figure.savefig("mnist.png", dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="holds MNIST's four IDX files")
    parser.add_argument("--small", action="store_true", help="use few random features")
    options = parser.parse_args()

    X, X_test, y, y_test = load(options.folder)
    X, X_valid, y, y_valid = train_test_split(X, y, test_size=1 / 6, random_state=0)
    print(f"{len(y)} training, {len(y_valid)} validation and {len(y_test)} test digits")
    shape = (round(X.shape[1] ** 0.5),) * 2

    def report(name, model, dtype=float):
        parts = {"training": (X, y), "validation": (X_valid, y_valid), "test": (X_test, y_test)}
        errors = {part: 1 - model.score(a.astype(dtype), b) for part, (a, b) in parts.items()}
        print(f"{name:28}", ", ".join(f"{part} error {e:.2%}" for part, e in errors.items()))

    lams = 10.0 ** np.arange(-1, 5)
    models = {
        "plain": LeastSquaresClassifier(lam=1).fit(X, y),
        "smooth": best(lams, ops.Gradient(shape), X, y, X_valid, y_valid),
    }
    report("least norm, lam = 0", LeastSquaresClassifier(lam=0).fit(X, y))
    for name, model in models.items():
        report(f"{name}, lam = {model.lam_:g}", model)

    wanted = textbook(X, y, lam=1)
    gap = np.linalg.norm(models["plain"].coef_ - wanted) / np.linalg.norm(wanted)
    print(f"the weights differ from the normal equations' by {gap:.0e} of their size")

    factor = np.linalg.qr(X - X.mean(axis=0), mode="r")  # Small, with the same singular values.
    rank, effective = (ops.diagnostics.effective_rank(factor, cut).value for cut in (1e-10, 0.01))
    print(f"{X.shape[1]} pixels have rank {rank}, and effective rank {effective} at 1%")
    draw(models, shape, factor, X_test, y_test)

    width = 3000 if options.folder and not options.small else 300
    wide = make_pipeline(RandomFeatures(width), LeastSquaresClassifier(lam=0.03, tol=0.01))
    report(f"{width} random features", wide.fit(X.astype(np.float32), y), np.float32)


if __name__ == "__main__":
    main()
