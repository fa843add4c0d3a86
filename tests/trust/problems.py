"""Awkward problems for every learner, each made from one seed."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

import margins as mg

LEARNERS = {
    "hard": (mg.HardMargin, {}),
    "soft": (mg.SoftMargin, {}),
    "no intercept": (mg.SoftMargin, {"fit_intercept": False}),
    "squared": (mg.SoftMargin, {"loss": "squared_hinge"}),
    "l1": (mg.SoftMargin, {"penalty": "l1"}),
    "l1 squared": (mg.SoftMargin, {"penalty": "l1", "loss": "squared_hinge"}),
    "nu": (mg.NuMargin, {}),
    "regression": (mg.Regression, {}),
    "nu regression": (mg.NuRegression, {}),
    "one class": (mg.OneClass, {}),
    "ball": (mg.EnclosingBall, {}),
}


@dataclass(frozen=True)
class Drawn:
    problem: object
    way: str
    reasonable: bool
    """Whether the features are within a factor of 100 of 1, and C is from 1e-3 to 1e3."""
    memory: int | None = None

    def solve(self, problem=None):
        problem = problem or self.problem
        if self.way in ("primal", "dual"):
            return getattr(problem, self.way)().solve()
        return problem.solve(route=self.way, memory=self.memory)


def draw(seed, *, name=None, tame=False, n=None):
    """`tame` keeps the flaws of structure, and leaves out extreme scales and C."""
    random = np.random.default_rng(seed)

    def chance(p):
        return random.random() < p

    name = name or random.choice(list(LEARNERS))
    learner, arguments = LEARNERS[name][0], dict(LEARNERS[name][1])
    n = n or int(random.integers(210, 320) if chance(0.06) else random.integers(4, 60))
    d = int(random.integers(n, 2 * n) if n < 60 and chance(0.15) else random.integers(1, 7))
    y = np.where(random.permutation(n) < max(1, int(n * random.uniform(0.1, 0.5))), 1, -1)
    X = (
        random.standard_normal((n, d))
        + y[:, None] * random.uniform(0, 3 + 3 * (name == "hard")) / d**0.5
    )
    if chance(0.3):
        X = np.round(2 * X) / 2  # ties, and rows exactly on the margin
    if chance(0.2):
        X *= random.random(X.shape) < 0.4
    if chance(0.2):
        X[:, random.integers(d)] = random.choice([0, 1, 7]) if d > 1 else X[:, 0]
    if chance(0.3):  # copies, which may contradict one another
        source, target = random.integers(n, size=(2, n // 4 + 1))
        alike = (y[source] == y[target]) | chance(0.1 if name == "hard" else 0.6)
        X[target[alike]] = X[source[alike]]
    target = X @ random.standard_normal(d) + np.sin(X[:, 0]) + 0.3 * random.standard_normal(n)

    wild = not tame and chance(0.5)
    reach = 0.5 if tame else 6 if wild else 2
    scale = 10 ** random.uniform(-reach, reach, d if chance(0.3) else 1)
    if wild and chance(0.15):  # two clumps far apart, which no centring brings near the origin
        X = X + random.choice([-1, 1], (n, 1)) * 10 ** random.uniform(1, 2.5)
    X = (X + (10 ** random.uniform(0, 7) if wild and chance(0.2) else 0)) * scale
    gamma = 1 / (d * np.square(scale).mean())
    if not name.startswith("l1") and chance(0.55):
        rbf = mg.RBF(gamma=gamma * 10 ** random.uniform(-1.5, 1))
        polynomial = mg.Polynomial(int(random.integers(2, 4)), gamma, int(random.integers(2)))
        arguments["kernel"] = rbf if chance(0.65) else polynomial
    fields = learner.__dataclass_fields__
    if "C" in fields:
        arguments["C"] = 10 ** random.uniform(*((-1, 2) if tame else (-6, 9) if wild else (-3, 3)))
    weight = np.ones(n)
    if "sample_weight" in fields and chance(0.3):
        weight = random.integers(0, 4, n) * 1.0 if chance(0.5) else random.uniform(0.1, 3, n)
        weight[[y.argmax(), y.argmin()]] += 1
        arguments["sample_weight"] = weight
    if "nu" in fields:
        largest = 2 * min(weight[y > 0].sum(), weight[y < 0].sum()) / weight.sum()
        share = 1.0 if chance(0.05) and not tame else random.uniform(0.05, 1)
        arguments["nu"] = share * (largest if name == "nu" else 1)
    if "epsilon" in fields:
        arguments["epsilon"] = random.choice([0, 0.1, 1])
    X = sparse.csr_array(X) if chance(0.25) else X
    targets = [] if "y" not in fields else [target if "regression" in name else y]

    ways = ["primal", "dual", "highs" if name == "l1" else "sparse", "working_set"]
    if "kernel" in arguments or name.startswith("l1"):
        ways.remove("sparse" if "kernel" in arguments else "working_set")
    return Drawn(learner(X, *targets, **arguments), str(random.choice(ways)), not wild)


def draw_any(seed):
    """Every learner, on up to 150 rows, at offsets and scales of up to 1e8."""
    random = np.random.default_rng([seed, 1])
    name = str(random.choice([*LEARNERS, *WRITTEN]))
    base = "regression" if name in WRITTEN else name
    drawn = draw(seed, name=base, n=int(random.integers(20, 150)), tame=random.random() < 0.6)
    problem = WRITTEN[name](drawn.problem, random) if name in WRITTEN else drawn.problem
    if random.random() < 0.7 or sparse.issparse(problem.X):
        return replace(drawn, problem=problem)
    offset, scale = 10 ** random.uniform([0, -8], 8)
    X = problem.X + offset * abs(problem.X).max() if random.random() < 0.5 else problem.X * scale
    return Drawn(problem.replace(X=X), drawn.way, reasonable=False)


def _with_levels(learner, like, random):
    cuts = np.quantile(like.y, np.sort(random.uniform(0.15, 0.85, random.integers(1, 4))))
    return learner(like.X, np.digitize(like.y, cuts), **_shared(like))


def _ranking(like, random):
    """Each row is compared with one earlier row, as the referee needs."""
    rows = np.arange(1, len(like.y))
    pairs = np.column_stack([rows, random.integers(rows)])
    pairs = np.where((like.y[rows] > like.y[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    return mg.Ranking(like.X, pairs, kernel=like.kernel, C=like.C)


def _shared(like):
    return {"kernel": like.kernel, "C": like.C, "sample_weight": like.sample_weight}


WRITTEN = {
    "quantile": lambda like, random: mg.Quantile(
        like.X, like.y, tau=random.uniform(0.05, 0.95), **_shared(like)
    ),
    "ranking": _ranking,
    "ordinal": partial(_with_levels, mg.Ordinal),
    "crammer singer": partial(_with_levels, mg.CrammerSinger),
}
"""The learners that are stated through the modelling layer, each made from a regression."""
