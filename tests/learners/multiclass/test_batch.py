"""Small forms solved whole, alone and in a batch, against the referee and separate refits."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification

import margins as mg
from margins._driver.settings import Settings
from margins._learners.multiclass import held_out_pairs
from tests import referee

LEARNERS = [
    (mg.SoftMargin, {"C": 0.05}),
    (mg.SoftMargin, {"C": 300}),
    (mg.SoftMargin, {"fit_intercept": False}),
    (mg.SoftMargin, {"loss": "squared_hinge"}),
    (mg.NuMargin, {"nu": 0.55}),
]
KERNELS = [mg.RBF(gamma=0.3), mg.Polynomial(2, gamma=0.2, coef0=1)]


def rows(n, classes, seed=0):
    return make_classification(n, 6, n_informative=4, n_classes=classes, random_state=seed)


@pytest.mark.parametrize("kernel", [*KERNELS, mg.Linear()], ids=repr)
@pytest.mark.parametrize(("learner", "arguments"), LEARNERS)
def test_every_pair_is_solved_in_the_batch_and_the_referee_agrees(learner, arguments, kernel):
    X, y = rows(540, 3, seed=1)  # the classes fill two bands
    solution = mg.Multiclass(X, y, learner=learner, kernel=kernel, **arguments).solve()
    for pair, part in solution.solutions.items():
        own = np.isin(y, pair)
        alone = learner(X[own], y[own], kernel=kernel, **arguments)
        expected = alone.solve()
        assert abs(referee.gap(alone, expected)) <= 1e-6
        assert part.steps[0].note == "in a batch of pairs"
        assert part.objective == pytest.approx(expected.objective, rel=1e-6)
        assert part.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_compiled_certificate_is_the_referees(seed):
    random = np.random.default_rng(seed)
    X, y = rows(int(random.integers(210, 1300)), 2, seed)
    X[-20:] = X[:20]
    given = {"kernel": KERNELS[seed % 2], "sample_weight": random.integers(0, 3, len(y))}
    C, values = 10 ** random.uniform(-1, 1.5), X[:, 0] ** 2 + y
    problem = [
        mg.SoftMargin(X, y, C=C, **given),
        mg.Regression(X, values, C=C, **given),
        mg.NuRegression(X, values, C=C, **given),
    ][seed % 3]
    solution = problem.solve(tol=1e-4)
    assert solution.certificate.gap == pytest.approx(referee.gap(problem, solution), abs=1e-9)


@pytest.mark.parametrize("arguments", [{}, {"loss": "squared_hinge"}, {"fit_intercept": False}])
def test_folds_in_one_batch_equal_separate_refits(arguments):
    X, y = rows(200, 4)
    problem = mg.Multiclass(X, y, kernel=KERNELS[0], sample_weight=1 + y % 2, **arguments)
    fold = np.arange(200) % 3
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    found = held_out_pairs(problem, folds, Settings())
    for _, test in folds:
        refit = problem.without_rows(test).solve()
        own = np.column_stack([np.isin(y[test], pair) for pair in refit.solutions])
        assert found[test][own] == pytest.approx(refit.decision_function(X[test])[own], abs=1e-6)


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
@pytest.mark.parametrize("source", ["solution", "model"])
def test_a_warm_start_survives_other_rows_and_a_new_class(source, strategy, tmp_path):
    X, y = rows(1200, 5)
    old = (y != 2) | (strategy == "ovr")
    old[:10] = False
    earlier = mg.Multiclass(X[old], y[old], kernel=KERNELS[0], strategy=strategy).solve()
    if source == "model":
        earlier.model.save(tmp_path / "model")
        earlier = mg.load(tmp_path / "model")
    problem = mg.Multiclass(X[::-1], y[::-1], kernel=KERNELS[0], strategy=strategy)
    cold, warm = (problem.solve(tol=0.03, warm_start=start) for start in (None, earlier))
    key = (3, 4) if strategy == "ovo" else 3
    steps = [answer.solutions[key].steps[0].iterations for answer in (warm, cold)]
    assert steps[0] < steps[1] / 2
    assert problem.solve(warm_start=earlier).decision_function(X) == pytest.approx(
        problem.solve().decision_function(X), abs=1e-3
    )


@pytest.mark.parametrize("learner", [mg.CrammerSinger, mg.Ordinal, mg.Quantile, mg.Ranking])
def test_a_learner_that_is_not_for_two_classes_is_refused_with_the_remedy(learner):
    with pytest.raises(mg.MarginsError, match=rf"Call {learner.__name__}\(.*\) itself"):
        mg.Multiclass(*rows(60, 3), learner=learner)


@pytest.mark.parametrize("learner", [mg.SoftMargin, mg.NuMargin])
def test_pairs_that_are_late_are_certified_as_they_stand_and_not_solved_one_by_one(
    learner, monkeypatch
):
    rows = np.random.default_rng(0).standard_normal((400, 3))
    problem = mg.Multiclass(rows, np.arange(400) % 40, learner=learner, kernel=mg.RBF(gamma=0.5))
    best = problem.solve().solutions
    monkeypatch.setattr(mg.Multiclass, "_solve_part", lambda *_: pytest.fail("a pair was posed"))
    with pytest.warns(mg.MarginsWarning, match="780 of 780 subproblems stopped at the time limit"):
        late = problem.solve(time_limit=1e-9)
    for key in ((0, 1), (17, 39)):
        found = late.solutions[key]
        assert found.status == "time_limit"
        assert found.certificate.dual < best[key].objective < found.objective


def test_a_pair_that_used_up_its_share_of_the_time_goes_on_from_there(monkeypatch):
    rows = np.random.default_rng(0).standard_normal((300, 3))
    problem = mg.Multiclass(rows, np.arange(300) % 3, kernel=mg.RBF(gamma=0.5))
    monkeypatch.setattr(mg.Multiclass, "_batched", lambda *_: np.empty(0, np.intp))
    expected, solve, cut = problem.solve(), mg.Multiclass._solve_part, set()

    def first_too_short(self, pose, route, earlier, number, run, start):
        if number not in cut:
            cut.add(number)
            run.settings = replace(run.settings, time_limit=0.0)
        return solve(self, pose, route, earlier, number, run, start)

    monkeypatch.setattr(mg.Multiclass, "_solve_part", first_too_short)
    found = problem.solve(time_limit=1000)
    assert (found.status, cut) == ("optimal", {0, 1, 2})
    assert found.solutions[0, 1].objective == pytest.approx(expected.solutions[0, 1].objective)
