"""Reference optima and published counts. They skip where the data sets are absent."""

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import margins as mg
from tests.support import data_path


def rbf(gamma, C):
    return {"kernel": mg.RBF(gamma=gamma), "C": C}


@pytest.mark.parametrize(
    ("name", "standardised", "arguments", "optimum"),
    [
        ("binary/heart_scale", False, {}, 92.473375),
        ("guide/svmguide1", False, {}, 376.376527),
        ("binary/breast-cancer", False, {}, 44.057934),
        ("binary/magic04", False, {}, 9125.68714),
        ("binary/cod-rna", False, {}, 10358.0330),
        ("binary/skin_nonskin", True, {}, 52240.5290),
        ("binary/a9a", False, {}, 11433.3872),
        ("binary/w8a", False, {}, 1486.82060),
        ("text/rt-polarity", False, {}, 4365.72211),
        ("text/imdb.gz", False, {}, 5727.12892),
        ("binary/a9a", False, {"penalty": "l1"}, 11458.4144),
        ("text/rt-polarity", False, {"penalty": "l1"}, 5986.30374),
        ("binary/heart_scale", False, rbf(1 / 13, 1), 100.877292),
        ("binary/magic04", True, rbf(0.1, 10), 53711.43),
        ("binary/a9a", False, rbf(0.05, 1), 10725.852),
        ("binary/cod-rna", False, rbf(0.125, 1), 7939.435),
        ("binary/w8a", False, rbf(0.05, 8), 7971.991),
        ("binary/skin_nonskin", True, rbf(1, 1), 1058.637),
        ("regression/housing_scale", False, {**rbf(0.5, 10), "epsilon": 0.5}, 9078.555),
    ],
)
def test_the_reference_optimum_is_reached(name, standardised, arguments, optimum):
    X, y = mg.read_libsvm(data_path(name))
    X = StandardScaler().fit_transform(X.toarray()) if standardised else X
    solution = (mg.Regression if "epsilon" in arguments else mg.SoftMargin)(
        X, y, **arguments
    ).solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


# From Hsu, Chang and Lin, "A Practical Guide to Support Vector Classification". They print 3846
# for the second, from an answer that is short of the optimum.
@pytest.mark.parametrize(
    ("name", "scaled", "arguments", "right"),
    [
        ("svmguide1", False, rbf(1 / 4, 1), 2677),
        ("svmguide1", True, rbf(1 / 4, 1), 3845),
        ("svmguide1", True, rbf(2, 2), 3875),
        ("svmguide3", False, rbf(1 / 22, 1), 1),
        ("svmguide3", True, rbf(1 / 22, 1), 5),
        ("svmguide3", True, rbf(0.125, 128), 36),
    ],
)
def test_the_guides_counts(name, scaled, arguments, right):
    files = mg.read_libsvm_files([data_path(f"guide/{name}{end}") for end in ("", ".t")])
    (X, y), (X_test, y_test) = ((X.toarray(), y) for X, y in files)
    if scaled:
        X, X_test = map(MinMaxScaler((-1, 1)).fit(X).transform, (X, X_test))
    assert (mg.SoftMargin(X, y, **arguments).solve().predict(X_test) == y_test).sum() == right


def test_tuning_svmguide2_nears_the_guides_accuracy():
    assert mg.tune(*mg.read_libsvm(data_path("guide/svmguide2"))).score >= 0.835


@pytest.mark.parametrize("seed", range(4))
def test_a_band_with_heavy_tails_takes_few_steps_in_any_order(seed):
    """Newton's method needs about 20 steps on all the rows, and the sample about 10."""
    X, y = mg.read_libsvm(data_path("regression/casp"))[:2]
    order = np.random.default_rng(seed).permutation(len(y))
    X, y = X.toarray()[order], y[order]
    solution = mg.SoftMargin((X - X.mean(axis=0)) / X.std(axis=0), y > np.median(y)).solve()
    assert solution.status == "optimal"
    assert sum(step.iterations for step in solution.steps) < 70
