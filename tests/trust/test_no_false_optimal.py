"""Whatever the problem, "optimal" is true, and anything else is said aloud.

MARGINS_HARD_PROBLEMS=10000 runs the long version.
"""

import os
import warnings
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import margins as mg
from tests import referee
from tests.trust.problems import LEARNERS, draw, draw_any
from tests.trust.shortcuts import low_thresholds

COUNT = int(os.environ.get("MARGINS_HARD_PROBLEMS", "500"))


def outcome(drawn):
    """Solve, check whatever is claimed, and say how it ended."""
    problem = drawn.problem
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mg.MarginsWarning)
        try:
            solution = drawn.solve()
        except mg.NotSeparableError as error:
            check_proof(problem, error.weights)
            return "not separable"
        except mg.MarginsError as error:
            if isinstance(problem, mg.HardMargin) and "any margin is at most" in str(error):
                return "undecided"
            if isinstance(problem, mg.NuMargin | mg.OneClass) and "w = 0" in str(error):
                check_no_margin(problem)
                return "no margin"
            raise
    warned = any(issubclass(warning.category, mg.MarginsWarning) for warning in caught)
    assert warned == (solution.status != "optimal")
    if solution.status == "optimal":
        assert abs(referee.gap(problem, solution)) <= 1e-6
    return solution.status


def check_no_margin(problem):
    """Some feasible α has Σ αᵢyᵢφ(xᵢ) = 0, as far as another solver can tell."""
    X = problem.X.toarray() if sparse.issparse(problem.X) else problem.X
    K, weight = (
        referee.gram(problem.kernel, X).astype(float),
        referee.weights(problem).astype(float),
    )
    values, vectors = np.linalg.eigh(K / (K.diagonal().max() or 1))
    y, alpha = getattr(problem, "y", np.ones(len(X))), cp.Variable(len(X), nonneg=True)
    constraints = [cp.sum(alpha) == 1, alpha <= weight / (problem.nu * weight.sum())]
    constraints += [y @ alpha == 0] if isinstance(problem, mg.NuMargin) else []
    w = (vectors * y[:, None] * np.sqrt(values.clip(0))).T @ alpha
    assert cp.Problem(cp.Minimize(cp.norm(w)), constraints).solve(solver="CLARABEL") < 1e-6


def check_proof(problem, weights):
    X = problem.X.toarray() if sparse.issparse(problem.X) else problem.X
    assert weights.min() >= 0
    np.testing.assert_allclose([weights[problem.y == c].sum() for c in (-1, 1)], 1)
    K, signed = referee.gram(problem.kernel, X.astype(np.longdouble)), weights * problem.y
    assert signed @ K @ signed <= 1e-14 * K.diagonal().max()


@pytest.mark.parametrize("name", LEARNERS)
@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_the_gap_holds_when_recomputed(name, seed):
    assert outcome(draw(seed, name=name)) in {
        "optimal", "inaccurate", "not separable", "undecided", "no margin"
    }  # fmt: skip


def test_nearly_every_reasonably_scaled_problem_is_solved():
    counts = {True: Counter(), False: Counter()}
    for seed in range(COUNT):
        drawn = draw(seed)
        counts[drawn.reasonable][outcome(drawn)] += 1
    print(f"reasonable: {dict(counts[True])}, extreme: {dict(counts[False])}")
    solved, failed = counts[True]["optimal"], counts[True]["inaccurate"] + counts[True]["undecided"]
    assert solved >= 0.99 * (solved + failed) > 0.3 * COUNT


def test_awkward_problems_are_solved_in_several_blocks_too():
    """The least memory leaves room for a block of 181 rows."""
    names, counts = [name for name in LEARNERS if not name.startswith("l1")], Counter()
    for seed in range(COUNT // 10):
        drawn = draw(seed, name=names[seed % len(names)], n=260)
        counts[drawn.reasonable, outcome(replace(drawn, way="working_set", memory=2**20))] += 1
    solved, failed = counts[True, "optimal"], counts[True, "inaccurate"] + counts[True, "undecided"]
    assert solved >= 0.99 * (solved + failed) > 0.03 * COUNT


def test_every_learner_is_right_on_every_shortcut():
    counts, taken = Counter(), Counter()
    for seed in range(COUNT if "MARGINS_HARD_PROBLEMS" in os.environ else 250):
        drawn = draw_any(seed)
        with low_thresholds(taken) if seed % 3 else nullcontext():
            counts[drawn.reasonable, outcome(drawn)] += 1
    print(dict(counts), dict(taken))
    solved, failed = counts[True, "optimal"], counts[True, "inaccurate"] + counts[True, "undecided"]
    assert solved >= 0.99 * (solved + failed) > 0.3 * counts.total()
    shortcuts = "merging", "float32", "sifting", "band", "screening", "known product"
    assert min(taken[name] for name in shortcuts) > 0


def test_rounding_at_a_kink_counts_against_clarabels_answer():
    """Under C = 6e8, the model's objective is 3e-6 above that of the scores that Clarabel saw."""
    assert outcome(draw_any(2832)) in {"optimal", "inaccurate"}


def test_an_optimal_answers_coefficients_are_its_dual_variables():
    assert outcome(draw_any(7562)) in {"optimal", "inaccurate"}


@pytest.mark.parametrize("seed", [44, 132])
def test_an_error_in_a_linear_w_adds_no_support_vector(seed):
    solution = draw_any(seed).solve()
    assert len(solution.dual_coef) == solution.support_vectors.shape[0] == len(solution.support)


def test_a_step_that_overflows_is_refused_quietly():
    assert outcome(draw(6058)) in {"inaccurate", "not separable", "undecided"}
