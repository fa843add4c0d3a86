"""Expressions in a linear w that are written before the first f(X) has told its length.

A CVXPY variable must have a shape, so until then w has the length `UNSIZED`. An expression that
holds for any length, such as norm1(w), is brought up to date when a problem takes it. One that
depends on the length is refused. Importing this module loads CVXPY.
"""

import functools
from collections.abc import Callable
from typing import Any

import cvxpy as cp
from cvxpy.atoms.atom import Atom

from margins._base.errors import InputError
from margins._modelling.trees import UNSIZED, Evaluation, Weights, kind

_NEAR = 100  # a slice, a difference or a stack changes a length by less than this
_TOO_EARLY = (
    "this expression needs the length of w, which is not known until the first call of f(X). "
    "Call the function on its rows first, as in scores = f(X), and then use f.w."
)


@functools.cache
def explain_shape_errors() -> None:
    """From now on, a shape error that an unsized w causes in CVXPY gives its cause and remedy.

    CVXPY compares shapes without asking the operands, so there is no method to override. These
    are the places where it does. The wrappers change nothing but that one error.
    """
    for owner, name in (
        (Atom, "__init__"),
        (cp.reshape, "__init__"),
        (cp.Expression, "__add__"),
        (cp.Expression, "__getitem__"),
        (cp.Expression, "__matmul__"),
        (cp.Expression, "__rmatmul__"),
        (cp.Expression, "__truediv__"),
        (cp, "matmul"),
        (cp, "matrix_frac"),
        (cp, "quad_form"),
        (cp, "vdot"),
    ):
        setattr(owner, name, _explaining(getattr(owner, name)))
    cp.Expression.broadcast = staticmethod(_explaining(cp.Expression.broadcast))


def _explaining(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def explained(*operands: Any, **options: Any) -> Any:
        try:
            return function(*operands, **options)
        except Exception as error:  # quad_form raises the base class
            shapes = [getattr(operand, "_shape", ()) for operand in operands]
            if any(_is_unsized(n) for shape in shapes for n in shape):
                raise InputError(_TOO_EARLY) from error
            raise

    return explained


def resized(tree: Any) -> Any:
    """The tree, with the parts that were written before w had its length brought up to date."""
    if (w := _early_weights(tree)) is None or tree is w:
        return tree
    if any(_holds_the_length(child, w) for child in tree.args):
        raise InputError(_TOO_EARLY)
    children, name = [resized(child) for child in tree.args], kind(tree)
    if name in ("index", "special_index"):  # they hold their key as it was for the old length
        return children[0][_renewed_key(tree.get_data()[-1], w)]
    shape = getattr(tree, "shape", ())
    fresh = _renewed(shape, w)
    if name == "reshape":
        return cp.reshape(children[0], fresh if len(fresh) != 1 else (-1,), order=tree.order)
    for k, child in enumerate(children):  # a number that was spread over w's length
        if kind(child) == "promote" and _renewed(child.shape, w) != child.shape:
            children[k] = cp.promote(child.args[0], _renewed(child.shape, w))
    same = all(new is old for new, old in zip(children, tree.args, strict=True))
    return tree if same and fresh == shape else tree.copy(children)


def _early_weights(tree: Any) -> Any:
    """A w in the tree that was handed out unsized, other than within an f(X). Or None."""
    if isinstance(tree, Weights):
        return tree if tree.used_early else None
    found = () if isinstance(tree, Evaluation) else map(_early_weights, tree.args)
    return next((w for w in found if w is not None), None)


def _holds_the_length(node: Any, w: Any) -> bool:
    """Whether it is a number that CVXPY made of w's size, as it does for `mean` and `std`."""
    if not (isinstance(node, cp.Constant) and node.size == 1):
        return False
    number, outputs = abs(node.value.sum()), w.size // w.shape[0]
    return any(_is_unsized(n / k) for n in (number, number**2) for k in (1, outputs))


def _renewed_key(key: Any, w: Any) -> Any:
    """A slice may end at a place that CVXPY worked out from w's length, as it does for `tv`."""
    if isinstance(key, tuple):
        return tuple(_renewed_key(part, w) for part in key)
    if isinstance(key, slice) and key.stop is not None:
        return slice(key.start, _renewed((key.stop,), w)[0], key.step)
    return key


def _is_unsized(length: float) -> bool:
    return abs(length - UNSIZED) < _NEAR


def _renewed(shape: tuple[int, ...], w: Any) -> tuple[int, ...]:
    return tuple(n - UNSIZED + w.shape[0] if _is_unsized(n) else n for n in shape)
