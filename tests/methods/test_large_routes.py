"""The methods for large problems, each on data that needs it, judged by the referee."""

import gc
import re
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC
from threadpoolctl import threadpool_info

import margins as mg
from margins._certificate.certificate import certify
from margins._driver import iteration, small_forms, starts
from margins._driver.run import Run
from margins._driver.settings import Settings
from margins._kernels.gram import Gram
from margins._methods.kernel import working_set
from margins._methods.kernel.rounds import Rounds
from margins._methods.linear import sifting
from tests import referee
from tests.support import LEARNERS, WAYS, blobs

RBF = mg.RBF(gamma=0.5)


@pytest.fixture(autouse=True)
def _no_shortcut(monkeypatch):
    """A few thousand rows would otherwise be solved whole, without the routes under test."""
    monkeypatch.setattr(small_forms, "supports", lambda *_: False)


def family(X, y, t, **shared):
    weights = np.arange(len(y)) % 3
    return {
        "soft": lambda: mg.SoftMargin(X, y, sample_weight=weights, **shared),
        "no intercept": lambda: mg.SoftMargin(X, y, fit_intercept=False, **shared),
        "squared": lambda: mg.SoftMargin(X, y, loss="squared_hinge", **shared),
        "nu": lambda: mg.NuMargin(X, y, nu=0.7, **shared),
        "regression": lambda: mg.Regression(X, t, sample_weight=weights, **shared),
        "nu regression": lambda: mg.NuRegression(X, t, **shared),
        "one class": lambda: mg.OneClass(abs(X), nu=0.2, **shared),
    }


NAMES = pytest.mark.parametrize("name", family(None, [], None))


def solved_by(solver, problem, **options):
    solution = problem.solve(**options)
    assert solution.steps[0].solver == solver
    assert abs(referee.gap(problem, solution)) <= 1e-6
    return solution


def assert_as_libsvm(problem, **options):
    """For problems on which the referee's long doubles would take too long."""
    solution, X = problem.solve(**options), problem.X
    peer = SVC(C=problem.C, gamma=problem.kernel.gamma, tol=1e-6).fit(X, problem.y)
    assert solution.status == "optimal"
    assert_allclose(solution.decision_function(X[:50]), peer.decision_function(X[:50]), atol=2e-3)


def watched(monkeypatch, owner, name, note):
    """A list that gets note(result, *arguments) from each call of this function."""
    notes, function = [], getattr(owner, name)

    def noting(*arguments, **options):
        result = function(*arguments, **options)
        notes.append(note(result, *arguments, **options))
        return result

    monkeypatch.setattr(owner, name, noting)
    return notes


def block_shapes(monkeypatch):
    return watched(monkeypatch, Gram, "block", lambda block, *_, **__: block.shape)


@NAMES
def test_the_working_set_in_several_blocks(name, monkeypatch):
    (X, y), shapes = blobs(1300, 3), block_shapes(monkeypatch)
    solved_by("working set", family(X, y, np.sin(X[:, 0]) + X[:, 1], kernel=RBF)[name]())
    assert len(shapes) > 1
    assert np.min(shapes, axis=1).max() < 1300


def test_many_free_rows_are_worked_on_a_neighbourhood_at_a_time(monkeypatch):
    X = np.random.default_rng(0).uniform(0, 25, (1500, 2))
    spreads = watched(monkeypatch, Rounds, "_round", lambda _, *given: X[given[1].rows[given[5]]])
    problem = mg.SoftMargin(X, np.sin(3 * X).prod(axis=1) > 0, C=10, kernel=mg.RBF(gamma=2))
    solved_by("working set", problem)
    assert min(points.std(axis=0).max() for points in spreads if len(points) > 200) < X.std() / 1.5


def test_many_unsettled_rows_are_worked_on_a_sample_at_a_time(monkeypatch):
    X, y = blobs(3000, 2, gap=2)
    goals = watched(monkeypatch, Rounds, "converge", lambda _, *given, **__: given[4])
    assert_as_libsvm(mg.SoftMargin(X, y, kernel=RBF), memory=2**20)  # which makes blocks small
    assert any(goal.gap == 0 for goal in goals)


def test_a_block_that_holds_every_row_near_the_margin_is_solved_to_the_end():
    """A digit for each round, from a gap near 1, would take seven rounds or more."""
    problem = mg.SoftMargin(*blobs(1500, 4, gap=3), C=8, kernel=mg.RBF(gamma=0.1))
    estimates = [gap for _, gap in solved_by("working set", problem)._training.history]
    assert sum(gap > 1e-6 for gap in estimates) <= 4


@NAMES
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_newtons_method_on_a_band_of_many_rows(name, convert, monkeypatch):
    sizes = watched(monkeypatch, sifting, "proximal_newton", lambda _, form, *__: form.size)
    X, y = blobs(150_000, 4)
    problem = family(convert(X), y, np.sin(X[:, 0]) + X[:, 1] + 100)[name]()
    assert sifting.pays(problem._standard) == (name != "squared")
    solved_by("proximal Newton", problem)
    assert bool(sizes) == sifting.pays(problem._standard)
    assert max(sizes, default=0) < problem._standard.size / 2


@pytest.mark.parametrize("name", ["soft", "nu regression"])
def test_the_working_set_in_float32_and_then_float64(name, monkeypatch):
    X, y = blobs(2600, 2)
    form = family(X, y, np.sin(X[:, 0]) + X[:, 1], kernel=RBF)[name]()._standard
    types = watched(monkeypatch, Gram, "block", lambda block, *_, **__: block.dtype)
    attempt = working_set.working_set(form, starts.cold_start(form), 1e-9, Run(Settings()))
    assert (types[0], types[-1]) == (np.float32, np.float64)
    assert certify(form, attempt.candidate).certificate.gap <= 2e-9  # beyond float32


def test_wide_rows_with_many_support_vectors_get_their_matrix_only_if_it_fits(monkeypatch):
    problem = mg.SoftMargin(*blobs(1300, 200), C=10, kernel=mg.RBF(gamma=0.005))
    shapes = block_shapes(monkeypatch)
    assert_as_libsvm(problem, memory=8 * 1300**2)
    assert (1300, 1300) not in shapes
    assert_as_libsvm(problem)
    assert shapes.count((1300, 1300)) == 1


def test_a_nu_whose_margin_is_lost_in_rounding_stops_early_and_names_a_useful_one():
    X, y = blobs(3000, 3, gap=1)
    problem = mg.NuMargin(X, y, nu=0.1, kernel=mg.RBF(gamma=0.3))
    with pytest.warns(mg.MarginsWarning) as caught:
        solution = problem.solve()
    assert solution.status == "inaccurate"
    assert sum(step.iterations for step in solution.steps) < 50 * len(y)
    nu = float(re.search(r"too small.*Raise nu to (\S+) or more", str(caught[0].message))[1])
    peer = SVC(C=100, gamma=0.3).fit(X, y)
    assert nu == pytest.approx(np.abs(peer.dual_coef_).sum() / 100 / len(y), abs=0.02)
    assert problem.replace(nu=nu).solve().status == "optimal"


def test_a_margin_that_holds_a_whole_class_is_left_to_the_whole_form():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((100_000, 4)), random.random(100_000) < 0.2  # so that w = 0
    solution = solved_by("proximal Newton", mg.SoftMargin(X, y))
    assert solution.steps[0].note == "stalled"
    assert solution.steps[0].iterations < 20  # the sample's alone
    assert solution.objective == pytest.approx(2 * y.sum())  # f = −1 everywhere


def test_the_band_is_wider_where_the_sample_is_less_sure(monkeypatch):
    """Far along the margin, a small turn of w moves a row across it."""
    X, y = blobs(60_000, 3)
    X[::50, 1:] += 8 * np.array([1, -1]) * np.random.default_rng(0).standard_normal((1200, 1))
    shares = watched(
        monkeypatch, sifting.sifting_passes, "gather", lambda share, *_, **__: share.members
    )
    solution = solved_by("proximal Newton", mg.SoftMargin(X, y))
    distance = np.abs(1 - y * solution.decision_function(X))[shares[0]]
    far = shares[0] % 50 == 0
    assert np.median(distance[far]) > 1.5 * np.median(distance[~far])


def test_a_band_that_the_sample_misplaces_is_mended(monkeypatch):
    X, y = blobs(150_000, 4)
    X[:, 3], X[:12, 3] = 0, 50 * y[:12]  # a feature that no sample is likely to see
    admitted = watched(monkeypatch, sifting._ReducedProblem, "admit", lambda found, *_: found)
    problem = mg.SoftMargin(X, np.where(np.arange(len(y)) % 500, y, 1), C=100)
    assert [step.note for step in solved_by("proximal Newton", problem).steps] == [""]
    assert any(admitted)


@NAMES
def test_coordinate_descent_on_many_sparse_features(name):
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 2500), density=0.005, rng=random, format="csr") / 2
    t = X @ random.standard_normal(2500)
    solved_by("coordinate descent", family(X, np.sign(t - np.median(t) + 1e-9), t)[name]())


def test_where_coordinate_descent_stalls_newton_takes_over_and_says_so():
    X, y = blobs(500, 400, gap=0)
    X[:, 5:] *= 1e-3
    solution = solved_by("coordinate descent", mg.SoftMargin(X * 100, y))
    assert (solution.steps[0].note, solution.steps[1].solver) == ("stalled", "proximal Newton")


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_copies_of_a_row_equal_its_weight(kernel, convert, monkeypatch):
    X, y = blobs(150, 3)
    X, counts = X * (X > -0.5), 1 + np.arange(150) % 30
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(150), counts))
    expected = mg.SoftMargin(X, y, kernel=kernel, sample_weight=counts).dual().solve()
    sizes = watched(monkeypatch, iteration, "Merging", lambda merged, _: merged.form.size)
    solution = mg.SoftMargin(convert(X[rows]), y[rows], kernel=kernel).solve()
    assert sizes == [len(np.unique(np.column_stack([X, y]), axis=0))]
    assert_allclose(solution.decision_function(X), expected.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF, mg.Polynomial(2)])
def test_a_warm_start_saves_work_and_changes_nothing(kernel):
    problem = mg.SoftMargin(*blobs(1500, 3), kernel=kernel)
    first, other = problem.solve(), problem.replace(C=1.3)
    assert other.solve(warm_start=first).objective == pytest.approx(
        other.solve().objective, rel=2e-6
    )
    assert problem.solve(warm_start=first).steps[0].iterations <= first.steps[0].iterations / 4


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
def test_the_time_limit_gives_the_best_answer_so_far_with_its_gap(kernel):
    problem = mg.SoftMargin(*blobs(1200, 3), kernel=kernel)
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        solution = problem.solve(time_limit=1e-9)
    assert solution.status == "time_limit"
    assert solution.certificate.gap == pytest.approx(referee.gap(problem, solution))
    assert solution.certificate.dual <= problem.solve().objective <= solution.objective


@pytest.mark.parametrize("kernel", [RBF, mg.Polynomial(2, 0.2, 1)])
def test_memory_stays_within_the_budget(kernel):
    X, y = blobs(2600, 100, gap=2)
    problem, budget, peaks = mg.SoftMargin(X / 8, y, kernel=kernel), 2**23, []  # K takes 54 MB
    problem.solve()  # compiling takes memory of its own
    for memory in (budget, None):
        tracemalloc.start()
        problem.solve(memory=memory)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] <= budget + 2 * X.nbytes < peaks[1]


@pytest.mark.parametrize("kernel", [mg.Linear(), RBF])
def test_sparse_rows_stay_sparse(kernel):
    X = sparse.random_array((1200, 10**7), density=1e-6, rng=0, format="csr")  # 96 GB if dense
    solution = mg.SoftMargin(X, np.arange(1200) % 2, kernel=kernel).solve()
    assert sparse.issparse(solution.support_vectors)
    assert (solution.predict(X) == np.arange(1200) % 2).mean() > 0.95


def test_threads_change_neither_the_answer_nor_one_another():
    X, y = blobs(2500, 4)
    large, small = mg.SoftMargin(X, y, kernel=RBF), mg.SoftMargin(X[:80], y[:80]).primal()
    jobs = [
        lambda: large.solve(threads=1),
        lambda: large.solve(threads=3),
        small.solve,
        small.solve,
        mg.SoftMargin(X, y).solve,
    ]
    expected, settings = [job().alpha for job in jobs], threadpool_info()
    assert_array_equal(expected[0], expected[1])
    with ThreadPoolExecutor(5) as pool:
        found = list(pool.map(lambda job: job().alpha, jobs * 2))
    for alpha, wanted in zip(found, expected * 2, strict=True):
        assert_array_equal(alpha, wanted)
    assert threadpool_info() == settings


def test_osqp_in_a_process_of_its_own_answers_and_keeps_the_time_limit():
    problem = mg.SoftMargin(*blobs(4000, 3))
    raw = problem.primal().solve(route="osqp", finish=False, tol=1e-2)
    assert raw.objective == pytest.approx(problem.solve().objective, rel=1e-4)
    with pytest.warns(mg.MarginsWarning, match="time limit"):
        late = (
            mg.SoftMargin(*blobs(2500, 8), kernel=RBF).primal().solve(route="osqp", time_limit=0.01)
        )
    assert "before its first iteration" in late.steps[0].note


def test_the_progress_bar_shows_only_when_wanted(capsys):
    problem = mg.SoftMargin(*blobs(1200, 3), kernel=RBF)
    problem.solve()
    assert capsys.readouterr() == ("", "")
    count = len(problem.solve(progress=True).support)
    assert f"{count} support vectors" in capsys.readouterr().err


@pytest.mark.parametrize("way", ["dual", "working_set"])
@pytest.mark.parametrize("name", [name for name in LEARNERS if "l1" not in name])
def test_the_rows_are_freed_with_their_problem_without_waiting_for_the_collector(name, way):
    WAYS[way](LEARNERS[name])  # importing and compiling leave cycles of their own
    gc.disable()
    try:
        problem = LEARNERS[name].replace(X=LEARNERS[name].X.copy())
        rows = weakref.ref(problem.X)
        WAYS[way](problem)
        del problem
        assert rows() is None
    finally:
        gc.enable()


def test_a_method_that_runs_off_to_nan_is_a_stall(monkeypatch):
    from margins._form.form import Candidate
    from margins._methods.method import Attempt

    def lost(form, start, target, budget):
        return Attempt(Candidate(np.full(form.size, np.nan)), 1, np.nan, np.nan)

    monkeypatch.setattr(iteration, "_methods", lambda *_: [("lost", lost)])
    problem = mg.NuMargin(*blobs(30, 2), kernel=RBF)
    solution = problem.primal().plus(0).solve(route="working_set")
    assert solution.steps[0].note == "stalled"
    assert solution.objective == pytest.approx(problem.solve().objective, rel=1e-6)
