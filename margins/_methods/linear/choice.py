"""Which methods to try on a linear form, and in which order."""

from functools import partial

import numpy as np

from margins._form.form import Form
from margins._methods.kernel.working_set import working_set
from margins._methods.linear import newton_system, sifting
from margins._methods.linear.coordinate_descent import coordinate_descent
from margins._methods.linear.proximal_newton import proximal_newton
from margins._methods.method import Method

_FEW_ROWS = 400  # their Gram matrix costs less than fifteen passes over them
_CHEAP_SYSTEM = 5  # passes; Newton takes tens of steps, and descent hundreds of passes
_STIFF = 10  # C·‖x‖²; descent needs about as many passes where more rows are free than features
_CROWD = 2.5  # support vectors for each feature, early on; with more, Newton takes a few steps
_TALL = 20  # rows for each feature, beyond which there nearly always are more
_PATIENCE = 300  # passes for each digit of the gap, at most; fewer where Newton's system is cheap


def linear_methods(form: Form) -> list[tuple[str, Method]]:
    """The methods by name, cheapest first. Each takes over if the one before it stalls."""
    X = form.gram.X
    (n, d), smooth = X.shape, bool(form.d.min() > 0)
    newton: list[tuple[str, Method]] = [("proximal Newton", proximal_newton)]
    if form.E is None and sifting.pays(form):  # each round of equalities would sample afresh
        return [("proximal Newton", sifting.sifted_newton), *newton]
    if n <= min(d, _FEW_ROWS) and isinstance(X, np.ndarray):
        return [("working set", working_set), *newton]
    system, one_pass = newton_system.costs(X, n / 4, n)
    stiffness = form.by_variable(form.gram.diagonal) / form.d if smooth else np.zeros(1)
    most = _PATIENCE if form.E is None else 7 * _PATIENCE  # their multipliers may have far to go
    descent = partial(coordinate_descent, patience=min(6 * system / one_pass, most))
    if system <= _CHEAP_SYSTEM * one_pass or (n > 2 * d and stiffness.mean() > _STIFF):
        if not smooth or n > _TALL * d or 2 * system <= _CHEAP_SYSTEM * one_pass:
            return newton
        # With about as few support vectors as features, descent is quick and Newton is not.
        patience = min(12 * system / one_pass, _PATIENCE)
        descent = partial(coordinate_descent, patience=patience, crowd=int(_CROWD * d))
    return [("coordinate descent", descent), *newton]
