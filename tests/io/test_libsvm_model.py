"""LIBSVM's model files, both ways, against its own programs."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margins as mg
from tests.support import blobs

X, Y = blobs(120, 4)
X *= np.abs(X) > 0.3
NEW = blobs(60, 4, seed=1)[0]
FOUR = np.array([7, -2, 30, 4])[np.digitize(X[:, 0] + X[:, 1] ** 2, [-0.3, 0.6, 1.7])]
T = np.sin(X[:, 0]) + X[:, 1]
RBF = mg.RBF(gamma=0.5)

real = pytest.mark.skipif(not shutil.which("svm-train"), reason="libsvm-tools is not installed")


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def svm_predict(folder, rows, *options):
    mg.write_libsvm(rows, np.zeros(len(rows)), folder / "new")
    run("svm-predict", *options, folder / "new", folder / "model", folder / "out")
    return (folder / "out").read_text().splitlines()


def svm_train(folder, y, options):
    mg.write_libsvm(X, y, folder / "train")
    run("svm-train", *options.split(), folder / "train", folder / "model")
    return mg.read_libsvm_model(folder / "model")


@real
@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 3 -g 0.05"])
@pytest.mark.parametrize(
    ("kind", "y"), [(0, Y), (0, Y + 3), (0, 3 - Y), (0, FOUR), (1, FOUR), (2, Y), (3, T), (4, T)]
)
def test_its_models_predict_here_as_there(kind, y, kernel, tmp_path):
    model = svm_train(tmp_path, y, f"-s {kind} -n 0.4 {kernel}")
    for rows in (NEW, NEW[:, :2], np.hstack([NEW, NEW[:, :1]])):
        assert_allclose(
            model.predict(rows), np.array(svm_predict(tmp_path, rows), float), atol=1e-9
        )


def check_probabilities(folder, model):
    header, *lines = svm_predict(folder, NEW, "-b", "1")
    table, order = np.loadtxt(lines), np.argsort(np.array(header.split()[1:], float))
    # LIBSVM stops coupling the pairs at an error of 0.005 / classes.
    assert_allclose(model.predict_proba(NEW), table[:, 1:][:, order], atol=5e-3)


@real
@pytest.mark.parametrize("y", [Y, 3 - Y, FOUR])
def test_probabilities_cross_both_ways(y, tmp_path):
    check_probabilities(tmp_path, svm_train(tmp_path, y, "-b 1"))
    model = mg.tune(X, y, C=[1], gamma=[0.5], scale=None, probability=True).model
    mg.write_libsvm_model(model, tmp_path / "model")
    check_probabilities(tmp_path, model)


@real
@pytest.mark.parametrize(
    "problem",
    [
        mg.SoftMargin(X, Y),
        mg.SoftMargin(X, Y, penalty="l1"),
        mg.SoftMargin(sparse.csr_array(X), 3 - Y, kernel=mg.Polynomial(2, 0.5, 1)),
        mg.NuMargin(X, Y, kernel=RBF),
        mg.Multiclass(X, np.digitize(X[:, 0], [-0.5, 0.5])),
        mg.Multiclass(X, FOUR, kernel=RBF, C=3),
        mg.Regression(X, T, kernel=RBF),
        mg.OneClass(X, kernel=RBF),
        mg.EnclosingBall(X, kernel=RBF),
    ],
    ids=repr,
)
def test_our_models_predict_there_as_here(problem, tmp_path):
    model = problem.solve().model
    mg.write_libsvm_model(model, tmp_path / "model")
    there = np.array(svm_predict(tmp_path, NEW), float)
    assert_allclose(there, mg.read_libsvm_model(tmp_path / "model").predict(NEW), atol=1e-9)
    decided = np.ones(len(NEW), bool)
    if isinstance(problem, mg.Multiclass):  # LIBSVM has its own rule for a tied vote
        votes = np.sort(model._rule.tally(model.decision_function(NEW))[0], axis=1)
        decided = votes[:, -1] > votes[:, -2]
    assert decided.mean() > 0.9
    assert_allclose(there[decided], model.predict(NEW)[decided], atol=1e-9)


def by_hand(folder, header, *vectors):
    (folder / "model").write_text("\n".join([*header.split("; "), "SV", *vectors, ""]))
    return mg.read_libsvm_model(folder / "model")


def rows_of(folder, *lines):
    (folder / "new").write_text("\n".join([*lines, ""]))
    return mg.read_libsvm(folder / "new")[0]


def two_classes(kernel, labels="1 -1"):
    sizes = "nr_class 2; total_sv 2; nr_sv 1 1"
    return f"svm_type c_svc; kernel_type {kernel}; {sizes}; rho 0; label {labels}"


def test_an_index_means_one_feature_in_the_model_and_in_the_rows(tmp_path):
    model = by_hand(tmp_path, two_classes("linear"), "1 0:1", "-1 1:1 2:3")  # x₀ − x₁ − 3x₂
    rows = rows_of(tmp_path, "0 1:2", "0 1:-3", "0 2:1")
    assert_allclose(model.decision_function(rows), [-2, 3, -3])
    assert_allclose(model.decision_function(rows[[2, 0]][:1, :]), [-3])
    with pytest.raises(mg.MarginsError, match="which of them is index 0"):
        model.predict(rows.toarray())
    model = by_hand(tmp_path, two_classes("rbf; gamma 1"), "1 1:1", "-1 2:1")
    with pytest.raises(mg.MarginsError, match="rows use index 0"):
        model.decision_function(rows_of(tmp_path, "0 0:1 1:1"))


def test_the_serial_numbers_of_a_precomputed_file_are_no_kernel_values(tmp_path):
    model = by_hand(tmp_path, two_classes("precomputed"), "0.5 0:1", "-0.5 0:2")
    rows = rows_of(tmp_path, "1 0:1 1:2 2:-2", "-1 0:2 1:-3 2:3")
    for values in (rows, rows[:, 1:], rows[:, 1:].toarray()):
        assert_allclose(model.decision_function(values), [2, -3])
    with pytest.raises(mg.MarginsError, match="which of them is index 1"):
        model.predict(rows.toarray())


@real
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (0 * Y + 3, ""),
        (0 * Y + 3, "-b 1"),
        (Y, "-t 1 -d 0"),
        (FOUR, "-t 1 -d 0"),
        (Y, "-s 2 -t 1 -d 0"),
        (T, "-s 3 -t 1 -d 0"),
        (T, "-s 3 -p 100"),
        (T, "-s 3 -p 100 -t 0"),
    ],
)
def test_its_constant_models_predict_here_as_there(y, options, tmp_path):
    svm_train(tmp_path, y, options).save(tmp_path / "saved")
    there = np.array(svm_predict(tmp_path, NEW), float)
    assert_allclose(mg.load(tmp_path / "saved").predict(NEW), there)


@real
@pytest.mark.parametrize(
    "text",
    [
        *(f"{two_classes('linear', labels)}; SV; 1 1:1; -1 1:-1" for labels in ("2 5", "5 2")),
        "svm_type one_class; kernel_type linear; nr_class 2; total_sv 1; rho 1; SV; 1 1:1",
        *(
            "svm_type c_svc; kernel_type linear; nr_class 3; total_sv 3; rho 1 0 -1; "
            f"label {labels}; nr_sv 1 1 1; SV; 1 1 1:1; -1 1 2:1; -1 -1 1:-1"
            for labels in ("1 2 3", "3 1 2", "3 2 1")
        ),
    ],
)
def test_the_boundary_gets_svm_predicts_label_also_after_writing(text, tmp_path):
    header, vectors = text.split("; SV; ")
    model, grid = (
        by_hand(tmp_path, header, *vectors.split("; ")),
        np.mgrid[-2:3, -2:3].T.reshape(-1, 2),
    )
    there = svm_predict(tmp_path, grid)
    assert_array_equal(model.predict(grid), np.array(there, float))
    mg.write_libsvm_model(model, tmp_path / "model")
    assert svm_predict(tmp_path, grid) == there


def test_a_model_that_is_cut_inside_its_last_line_is_refused(tmp_path):
    by_hand(tmp_path, two_classes("linear"), "1 1:1", "-1 1:0.25 2:31")
    whole = (tmp_path / "model").read_text()
    for lost in range(1, 16):
        (tmp_path / "model").write_text(whole[:-lost])
        with pytest.raises(mg.MarginsError, match=r"cut off|support vectors follow"):
            mg.read_libsvm_model(tmp_path / "model")


@pytest.mark.skipif(not shutil.which("liblinear-train"), reason="liblinear-tools is not installed")
@pytest.mark.parametrize("bias", ["-1", "2"])
@pytest.mark.parametrize(
    ("solver", "y"),
    [(1, Y), (1, 3 - Y), (3, FOUR), (4, Y), (4, FOUR), (0, Y), (6, FOUR), (11, T), (1, 0 * Y)],
)
def test_liblinears_models_predict_here_as_there(solver, y, bias, tmp_path):
    train, new, saved, out = (tmp_path / name for name in ("train", "new", "model", "out"))
    mg.write_libsvm(X, y, train)
    run("liblinear-train", "-s", solver, "-B", bias, train, saved)
    model, logistic = mg.read_libsvm_model(saved), solver in (0, 6)
    rows = np.hstack([NEW, NEW[:, :1]])
    rows[0] *= logistic  # with no bias, every f is then 0
    mg.write_libsvm(rows, np.zeros(len(rows)), new)
    run("liblinear-predict", "-b", int(logistic), new, saved, out)
    there = np.loadtxt(out, skiprows=int(logistic), ndmin=2)
    assert_allclose(model.predict(rows), there[:, 0], rtol=1e-5)
    if logistic:
        order = np.argsort(np.array(out.read_text().split("\n")[0].split()[1:], float))
        assert_allclose(model.predict_proba(rows), there[:, 1:][:, order], atol=1e-5)


def test_a_file_written_by_hand(tmp_path):
    header = (
        "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho -2\nlabel 4 9\nnr_sv 1 1"
    )
    (tmp_path / "model").write_text(f"{header}\nSV\n0.25 1:1 2:1\n-0.25 1:3 2:3\n")
    model = mg.read_libsvm_model(tmp_path / "model")
    assert_allclose(model.decision_function([[0, 0], [4, 5]]), [-2, 2.5])
    assert_array_equal(model.predict([[0, 0], [4, 5]]), [4, 9])


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (mg.SoftMargin(X, np.where(Y > 0, "a", "b")), "whole-number labels"),
        (mg.SoftMargin(X, Y, kernel=RBF + mg.Linear()), "the kernel"),
        (mg.Multiclass(X, FOUR, strategy="ovr"), "against the rest"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(problem, cause, tmp_path):
    with pytest.raises(mg.MarginsError, match=cause):
        mg.write_libsvm_model(problem.solve().model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
