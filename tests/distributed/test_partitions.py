"""Linear fits to Dask collections, against the same rows in memory and sums worked out here."""

import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import margins as mg

RANDOM = np.random.default_rng(0)
N, CHUNKS = 24_000, (0, 9000, 1, 14_999, 0)
X = RANDOM.standard_normal((N, 3)) + np.array([0, 0, 1e4])
VALUES = X[:, 0] - X[:, 1] + RANDOM.standard_normal(N)
LABELS = np.where(VALUES > 0.5, "yes", "no")
WEIGHTS = RANDOM.random(N) * (RANDOM.random(N) > 0.1)


def cut(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def lazily(blocks, **options):
    """An array of these blocks or functions, whose lengths Dask does not know."""
    first = blocks[0]() if callable(blocks[0]) else blocks[0]
    made = [dask.delayed(b)() if callable(b) else dask.delayed(b) for b in blocks]
    shape = (np.nan, *first.shape[1:])
    return da.concatenate([da.from_delayed(b, shape, first.dtype, **options) for b in made])


def passes(solution):
    return [step for step in solution.steps if step.solver == "pass"]


def same_optimum(there, here):
    assert there.status == "optimal"
    assert there.objective == pytest.approx(here.objective, rel=1e-6)
    assert there.certificate.dual <= here.objective * (1 + 1e-12)


@pytest.mark.parametrize(
    ("learner", "y", "arguments"),
    [
        (mg.SoftMargin, LABELS, {"class_weight": "balanced"}),
        (mg.SoftMargin, LABELS, {"loss": "squared_hinge", "class_weight": {"yes": 3}}),
        (mg.SoftMargin, VALUES > 0, {"fit_intercept": False, "C": 0.01}),
        (mg.Logistic, LABELS, {"class_weight": "balanced"}),
        (mg.Logistic, VALUES > 0, {"fit_intercept": False, "C": 0.01}),
        (mg.Regression, VALUES, {"epsilon": 0.3}),
        (mg.Quantile, VALUES, {"tau": 0.9}),
    ],
)
def test_the_optimum_is_that_of_one_process(learner, y, arguments):
    there = learner(cut(X), cut(y), sample_weight=cut(WEIGHTS), **arguments).solve()
    here = learner(X, y, sample_weight=WEIGHTS, **arguments).solve()
    same_optimum(there, here)
    assert there.model.training.settings == here.model.training.settings
    assert_allclose(there.slack, here.slack, atol=0.03)
    lists = there.support, there.free_support, there.bounded_support
    assert [len(rows.compute()) for rows in lists] == list(map(len, lists))
    assert {k: v.shape for k, v in there.multipliers.items()} == {
        k: v.shape for k, v in here.multipliers.items()
    }


def test_the_certificate_is_of_every_row_and_alpha_is_lazy():
    solution = mg.SoftMargin(cut(X), cut(LABELS), C=2).solve()
    assert isinstance(solution.alpha, da.Array)
    assert isinstance(solution.slack, da.Array)
    alpha, slack, support, vectors = dask.compute(
        solution.alpha, solution.slack, solution.support, solution.support_vectors
    )
    y, w = np.where(LABELS == "yes", 1, -1), solution.w
    assert_allclose(slack, np.maximum(1 - y * (X @ w + solution.b), 0), atol=1e-10)
    assert solution.objective == pytest.approx(w @ w / 2 + 2 * slack.sum(), rel=1e-12)
    assert (alpha.min(), alpha.max()) == (0, 2)
    assert abs(alpha @ y) < 1e-8
    implied = (alpha * y) @ (X - X.mean(axis=0))
    assert solution.certificate.dual == pytest.approx(
        alpha.sum() - implied @ implied / 2, rel=1e-11
    )
    assert_array_equal(support, np.flatnonzero(alpha))
    assert_array_equal(vectors, X[support])
    assert_array_equal(pickle.loads(pickle.dumps(solution)).alpha, alpha)


def test_only_a_band_travels_in_a_few_passes():
    made = []

    def block(k):
        made.append(k)
        return np.random.default_rng(k).standard_normal((50_000, 4))

    rows = lazily([lambda k=k: block(k) for k in range(4)])
    made.clear()
    problem = mg.SoftMargin(rows[:, :3], rows[:, 0] + rows[:, 3] > 0)
    assert not made
    solution = problem.solve()
    assert solution.status == "optimal"
    assert len(made) == 4 * len(passes(solution)) <= 4 * 6
    # The sample, and the band: 56 bytes a variable, against 24 a row.
    back = [step.note.split(", ")[1].split() for step in passes(solution)]
    assert sum(float(size) * {"kB": 1e3, "MB": 1e6}[unit] for size, unit, _ in back) < 2e6
    again = problem.replace(C=0.5).solve(warm_start=solution)
    assert "checking" in passes(solution)[0].note
    assert "checking" not in passes(again)[0].note


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_many_classes_share_their_passes(strategy):
    y = np.array(["c", "a", "b", "d"])[(X[:, :2] + RANDOM.standard_normal((N, 2)) > 0) @ [1, 2]]
    arguments = {"strategy": strategy, "C": 0.1, "class_weight": {"d": 0, "a": 2}}
    there = mg.Multiclass(cut(X), cut(y), **arguments).solve()
    here = mg.Multiclass(X, y, **arguments).solve()
    assert (there.status, list(there.solutions)) == ("optimal", list(here.solutions))
    for key, solution in there.solutions.items():
        same_optimum(solution, here.solutions[key])
        assert len(passes(solution)) <= 6
    assert_allclose(solution.slack, here.solutions[key].slack, atol=0.03)
    assert_array_equal(solution.model.classes, here.solutions[key].model.classes)
    assert np.mean(there.predict(X) == here.predict(X)) > 0.999


@pytest.mark.parametrize(("learner", "most"), [(mg.SoftMargin, 6), (mg.Logistic, 9)])
@pytest.mark.parametrize("rare", [N // 2, 40])
def test_sorted_rows_and_a_rare_class_do_not_mislead(rare, learner, most):
    order = np.argsort(VALUES)
    rows, y, chunks = X[order], np.arange(N) >= N - rare, ((N - rare) // 2,) * 2 + (rare,)
    there = learner(cut(rows, chunks), cut(y, chunks), class_weight="balanced").solve()
    same_optimum(there, learner(rows, y, class_weight="balanced").solve())
    assert len(passes(there)) <= most


def test_frames_keep_their_names_and_any_type_of_label():
    table = pd.DataFrame(X[:900], columns=["u", "v", "w"]).assign(y=LABELS[:900], k=range(900))
    frame = dd.from_pandas(table, npartitions=3)
    frame, table = frame[(frame.k < 250) | (frame.k > 650)], table.query("k < 250 or k > 650")
    here = mg.SoftMargin(table[["u", "v"]], table.y).solve()
    dates = (frame.y == "yes").astype(int).astype("datetime64[s]")
    for y in (dates, frame.y.astype("category"), frame.y):
        there = mg.SoftMargin(frame[["u", "v"]], y).solve()
        assert there.objective == pytest.approx(here.objective, rel=1e-10)
    assert there.model.columns == ("u", "v")
    assert_array_equal(there.predict(frame[["w", "v", "u"]]), here.predict(table))
    assert str(mg.evaluate(there, frame, frame.y)) == str(mg.evaluate(here, table, table.y))


@pytest.mark.parametrize(
    "y",
    [
        VALUES[:600].tolist(),
        cut(VALUES[:600, None], (100, 0, 500)),
        lazily([VALUES[:250], VALUES[250:260], VALUES[260:600]]),
        lazily([VALUES[:1], VALUES[1:600]]),
    ],
)
def test_y_may_be_cut_otherwise_than_x(y):
    there = mg.Regression(lazily([X[:400], X[:0], X[400:600]]), y).solve()
    same_optimum(there, mg.Regression(X[:600], VALUES[:600]).solve())


def test_a_tube_that_covers_every_row_leaves_no_band():
    for rows in (cut(X), X):
        solution = mg.Regression(rows, np.ones(N)).solve()
        assert (solution.status, solution.objective, len(solution.support)) == ("optimal", 0, 0)
        assert 0.9 <= solution.b <= 1.1


def test_sparse_partitions_stay_sparse():
    rows = sparse.random_array((3000, 20_000), density=5e-4, format="csr", rng=0)
    blocks = lazily([rows[:1000], rows[1000:]], meta=rows[:0])
    there = mg.SoftMargin(blocks, LABELS[:3000]).solve(memory=2**24)
    same_optimum(there, mg.SoftMargin(rows, LABELS[:3000]).solve())


def test_a_band_that_does_not_fit_is_aggregated_or_refused():
    problem = mg.Regression(cut(X), cut(VALUES))
    there = problem.solve(memory=2**20)
    same_optimum(there, problem.solve())
    wide = da.random.default_rng(0).random((2000, 500), chunks=(1000, 500))
    with pytest.raises(mg.MarginsError, match=r"do not fit in memory=2.1 MB: with 500 features"):
        mg.SoftMargin(wide, wide[:, 0] > 0.5).solve(memory=2**21)


def spoiled(values, value):
    values = values.astype(object if value is None else values.dtype)
    values[9005] = value
    return cut(values)


@pytest.mark.parametrize(
    ("rows", "y", "weights", "message"),
    [
        (spoiled(X, np.nan), LABELS, None, "in partition 3, X has NaN at row 4, column 0"),
        (cut(X), spoiled(LABELS, None), None, "in partition 3, y has no label at row 4"),
        (cut(X), LABELS, spoiled(WEIGHTS, -1), "in partition 3, sample_weight is -1 at row 4"),
        (cut(X), LABELS, np.zeros(N), "every sample_weight is zero"),
        (cut(X), LABELS, 1.0 * (LABELS == "no"), "class 'yes' has weight zero"),
        (cut(X), np.ones(N), None, "only one class"),
        (cut(X), cut(VALUES), None, "use Regression"),
        (cut(X), lazily([LABELS[1:]]), None, "X has 24000 rows but y has length 23999"),
        (lazily([X[:0]]), LABELS[:0], None, "X has no rows"),
        (lazily([X[:2], X[:2, :2]]), [0, 1, 0, 1], None, "partition 1 has 2 columns"),
        (lazily([lambda: RANDOM.random((2, 2))]), [0, 1], None, "other rows than it did"),
    ],
)
def test_bad_rows_are_reported_with_their_partition(rows, y, weights, message):
    with pytest.raises(mg.MarginsError, match=message):
        mg.SoftMargin(rows, y, sample_weight=weights).solve()


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("slow_pass", [2, 3, 4])
def test_a_fit_that_runs_out_of_time_has_true_bounds(loss, slow_pass, monkeypatch):
    made, late, clock = [], [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + late[0])

    def block():
        made.append(None)
        late[0] += 1000 * (len(made) == 1 + slow_pass)
        return X

    problem = mg.SoftMargin(lazily([block]), lazily([LABELS]), loss=loss)
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        solution = problem.solve(time_limit=500, tol=1e-17 if slow_pass == 4 else 1e-6)
    assert len(made) == 1 + slow_pass + 1
    y, (alpha, slack) = (
        np.where(LABELS == "yes", 1, -1),
        dask.compute(solution.alpha, solution.slack),
    )
    best, losses = mg.SoftMargin(X, y, loss=loss).solve(), slack if loss == "hinge" else slack**2
    assert solution.objective == pytest.approx(solution.w @ solution.w / 2 + losses.sum())
    assert solution.certificate.dual <= best.objective * (1 + 1e-12)
    assert abs(alpha @ y) < 1e-8
    assert len(solution.support) == np.count_nonzero(alpha)
    assert slow_pass == 2 or solution.objective < 1.02 * best.objective


def test_the_bar_counts_the_partitions(capsys):
    mg.SoftMargin(cut(X), cut(LABELS)).solve(progress=True)
    assert "pass 3, 5 of 5 partitions" in capsys.readouterr().err


def test_what_needs_all_the_rows_still_gathers_them():
    rows, y, here = cut(X[:60, :2], (20, 40)), cut(LABELS[:60], (60,)), (X[:60, :2], LABELS[:60])
    problem, best = mg.SoftMargin(rows, y, C=2), mg.SoftMargin(*here, C=2).solve()
    assert (problem.C, problem.loss) == (2, "hinge")
    assert type(problem) is mg.SoftMargin
    assert repr(pickle.loads(pickle.dumps(problem))).startswith(
        "SoftMargin(2 columns in 2 partitions"
    )
    assert_array_equal(problem.X, here[0])
    for solution in (problem.primal().solve(), problem.solve(route="osqp"), problem.solve()):
        assert solution.objective == pytest.approx(best.objective, rel=1e-9)
    assert str(mg.explain(problem, solution))
    assert mg.compare(solution, best).agree
    assert mg.SoftMargin(*here).solve(warm_start=solution).status == "optimal"
    for changes in ({"kernel": mg.RBF(gamma=1)}, {"penalty": "l1"}):
        expected = mg.SoftMargin(*here, C=2, **changes).solve().objective
        assert problem.replace(**changes).solve().objective == pytest.approx(expected)
    assert mg.NuMargin(rows, y, nu=0.6).solve().status == "optimal"
    with pytest.raises(mg.MarginsError, match="C is -1"):
        mg.SoftMargin(rows, y, C=-1)


def test_rows_that_would_not_fit_are_not_gathered():
    huge = da.zeros((10**12, 10), chunks=(10**10, 10))
    with pytest.raises(mg.MarginsError, match=r"all of X, 80 TB.*linear kernel"):
        mg.SoftMargin(huge, huge[:, 0], kernel=mg.RBF(gamma=1))


def test_prediction_is_lazy():
    made, y = [], np.digitize(VALUES[:200], [-1, 1])
    rows = lazily([X[:0], lambda: made.append(None) or X[:50]])
    model = mg.tune(X[:200], y, kernel="linear", C=1, probability=True).model
    for method in (model.predict, model.decision_function, model.predict_proba):
        lazy, count, expected = method(rows), len(made), method(X[:50])
        assert (lazy.dtype, lazy.shape[1:], len(made)) == (
            expected.dtype,
            expected.shape[1:],
            count,
        )
        assert_array_equal(lazy.compute(), expected)
    with pytest.raises(mg.MarginsError, match="X has 2 columns"):
        model.predict(rows[:, :2])
    with pytest.raises(mg.MarginsError, match="in partition 3, column 0 has infinity"):
        model.predict(spoiled(X, np.inf)).compute()
