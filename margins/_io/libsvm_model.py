"""LIBSVM's model files, as svm-train writes them and svm-predict reads them.

A file lists its labels in any order. It has a function for each pair of them, positive for the
earlier one, with b = −rho. Support vectors are grouped by label, and each has a coefficient
against every other label. Here labels are sorted, and a function is positive for the larger one.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from typing import IO, Any

import numpy as np
from scipy import sparse

from margins._base import inputs, text
from margins._base.arrays import Floats, Indices, Matrix, dense, frozen, nudged
from margins._base.errors import InputError
from margins._base.files import FilePath, name_of
from margins._io import liblinear_model, sparse_lines
from margins._io.model_header import LARGEST_LABEL, Header
from margins._kernels.kernels import RBF, Linear, Polynomial, Precomputed, Sigmoid
from margins._model.calibration import EVEN, Calibration
from margins._model.functions import Ball, Expansion, Hyperplane, Lookup
from margins._model.model import Model
from margins._model.rules import EachLabel, Inside, Largest, RankedVote, Rule, Sign, Value, Vote

_KERNELS: dict[str, Any] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "precomputed": Precomputed,
}
_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
_MOST_FOLDED_WEIGHTS = 2**24  # a linear model that is wider stays a sum over its support vectors


def _pairs(order: Indices) -> tuple[Indices, Floats]:
    """For each pair of the file: its place among ours, and +1 where the signs agree, else −1.

    `order` holds the place of each of the file's labels among the sorted ones.
    """
    k = len(order)
    first, second = (order[ends] for ends in np.triu_indices(k, 1))
    places = _pair_number(np.minimum(first, second), np.maximum(first, second), k)
    return places, np.where(first > second, 1.0, -1.0)


def _pair_number(i: Any, j: Any, k: int) -> Any:
    """The place of (i, j), for i < j, in the sequence (0, 1), (0, 2), …, (k − 2, k − 1)."""
    return i * (2 * k - i - 1) // 2 + j - i - 1


# Reading


def read_libsvm_model(path: FilePath) -> Model:
    """Read a model that LIBSVM or LIBLINEAR wrote. It predicts as their programs do.

    The model takes rows of any width. One that has probabilities, from `-b 1` or from logistic
    regression, has `predict_proba`, and predicts as `svm-predict -b 1` does.

    Parameters
    ----------
    path : str or path
        The model file.

    Examples
    --------
    >>> import margins as mg
    >>> import tempfile
    >>> model = mg.HardMargin([[0, 0], [2, 0]], [-1, 1]).solve().model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.write_libsvm_model(model, f"{folder}/line.model")
    ...     mg.read_libsvm_model(f"{folder}/line.model").predict([[3, 1]]).tolist()
    [1]
    """
    with text.opened(path) as stream:
        header = Header(stream, name_of(path))
        return (liblinear_model.read if header.is_liblinear else _read)(header, stream)


def _read(header: Header, stream: IO[str]) -> Model:
    kind, total = header.word("svm_type", _TYPES), header.wholes("total_sv", 1)[0]
    rule: Rule = Inside(0.0) if kind == "one_class" else Value()
    order, sizes, calibration = np.array([1, 0]), np.array([total, 0]), None
    if kind.endswith("svc"):
        classes, order = header.labels()
        if (sizes := header.wholes("nr_sv", len(classes))).sum() != total:
            raise header.fault("nr_sv", f"does not add up to total_sv, {total}")
        if len(classes) == 1:  # there was nothing to separate
            certain = Calibration(np.zeros(1), np.zeros(1)) if "probA" in header.entries else None
            zero = Hyperplane(np.zeros((1, 1)), np.zeros(1))
            return Model(zero, Largest(classes), _calibration=certain, _first_index=1)
        rule = Sign(classes) if len(classes) == 2 else RankedVote(classes, order)
    k = len(order)
    rho, lines = header.numbers("rho", math.comb(k, 2)), header.body(stream, heads=k - 1)
    if total != len(lines.heads):
        raise header.fault("total_sv", f"is {total}, but {len(lines.heads)} support vectors follow")
    places, signs = _pairs(order)

    def ours(values: Any) -> Any:
        return frozen(values[np.argsort(places)].reshape(() if k == 2 else -1))

    if kind.endswith("svc") and {"probA", "probB"} & header.entries.keys():
        A, B = (header.numbers(key, len(rho)) for key in ("probA", "probB"))
        calibration = Calibration(ours(-A), ours(-signs * B))  # P(earlier) = 1/(1 + exp(Af + B))
    row, slot = np.nonzero(lines.heads)
    own = np.repeat(np.arange(k), sizes)[row]
    other = slot + (slot >= own)
    pair = _pair_number(np.minimum(own, other), np.maximum(own, other), k)
    entries = signs[pair] * lines.heads[row, slot], (row, places[pair])
    coefficients = sparse.csr_array(entries, shape=(total, len(rho)))
    coefficients = frozen(coefficients.toarray()[:, 0] if k == 2 else coefficients)
    function = _function(header, lines, coefficients, ours(-signs * rho))
    # LIBSVM gives f = 0 to the later label of a pair, and counts it as outside a region.
    ties = ours(1.0 * (signs < 0)) if kind.endswith("svc") else -1.0 * (kind == "one_class")
    b = nudged(function.b, ties)
    first_index = 1 if isinstance(function, Lookup) else lines.first_index
    return Model(replace(function, b=b), rule, _calibration=calibration, _first_index=first_index)


def _function(
    header: Header, lines: sparse_lines.Lines, coefficients: Any, b: Floats
) -> Hyperplane | Expansion | Lookup:
    cls = _KERNELS[header.word("kernel_type", tuple(_KERNELS))]
    if cls is Precomputed:
        rows = lines.values
        numbered = (rows >= 1) & (rows <= inputs.MOST_FEATURES) & (rows % 1 == 0)
        if (lines.counts != 1).any() or lines.indices.any() or not numbered.all():
            raise header.fault("kernel_type", "needs each support vector as 0:its row's number")
        return Lookup(int(rows.max(initial=1)), frozen(rows.astype(np.intp) - 1), coefficients, b)
    arguments = {field.name: header.numbers(field.name, 1)[0] for field in fields(cls)}
    if 0 in (arguments.get("gamma"), arguments.get("degree")):  # the kernel is constant
        coef0, degree = arguments.get("coef0", 1.0), arguments.get("degree", 0)
        with np.errstate(all="ignore"):
            constant = np.tanh(coef0) if cls is Sigmoid else np.power(coef0, degree)
        b = inputs.floats(b + constant * coefficients.sum(axis=0), f"f in {header.name}")
        return Hyperplane(frozen(np.zeros((1, *b.shape))), b)
    try:
        kernel = cls(**arguments)
    except InputError as error:
        raise InputError(f"in {header.name}, {error}") from None
    vectors = lines.matrix(lines.first_index, lines.last_index)
    if cls is Linear and vectors.shape[1] * b.size <= _MOST_FOLDED_WEIGHTS:
        return Hyperplane(frozen(np.ascontiguousarray(dense(vectors.T @ coefficients))), b)
    return Expansion(kernel, frozen(vectors), coefficients, b)


# Writing


def write_libsvm_model(model: Model, path: FilePath) -> None:
    """Write a model as a file that svm-predict reads. A failure leaves an older file whole.

    The format holds whole-number labels, one-against-one voting and LIBSVM's five kernels. It has
    no preprocessing, but a linear model's scaling is built into its weights. Any other model is
    refused, with the reason.

    Parameters
    ----------
    model : Model
        The model, such as `solution.model`.
    path : str or path
        The file to write.

    Examples
    --------
    >>> import margins as mg
    >>> import pathlib, tempfile
    >>> model = mg.HardMargin([[0, 0], [2, 0]], [-1, 1]).solve().model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.write_libsvm_model(model, path := pathlib.Path(folder, "line.model"))
    ...     path.read_text().splitlines()[:2]
    ['svm_type c_svc', 'kernel_type linear']
    """
    if not isinstance(model, Model):
        part = "model_" if hasattr(model, "model_") else "model"
        raise InputError(f"this is a {type(model).__name__}, not a model. Pass its .{part}.")
    text.write(path, _lines(model))


def _cannot_hold(what: str, remedy: str) -> InputError:
    return InputError(f"a LIBSVM model file cannot hold {what}. {remedy}, or use model.save.")


def _lines(model: Model) -> Iterator[str]:
    rule, function = model._rule, _plain_function(model)
    kernel, vectors, coefficients = _terms(function)
    names = {cls: name for name, cls in _KERNELS.items()}
    if type(kernel) not in names:
        raise _cannot_hold(f"the kernel {kernel!r}", "Train with one kernel of LIBSVM's five")
    labels = None if model.classes is None else _whole_labels(model.classes)
    k = 2 if labels is None else len(labels)
    # With the largest label first, the signs are ours and f = 0 votes as it does here.
    order = rule.order if isinstance(rule, RankedVote) else np.arange(k)[::-1]
    places, signs = _pairs(order)

    # A term goes to the label that it speaks for. Without labels, all terms form one group.
    terms = sparse.coo_array(coefficients if coefficients.ndim == 2 else coefficients[:, None])
    pair = np.argsort(places)[terms.col]
    values, (earlier, later) = signs[pair] * terms.data, (e[pair] for e in np.triu_indices(k, 1))
    own = np.where((values > 0) | (labels is None), earlier, later)
    other = earlier + later - own
    (groups, rows), line = np.unique(np.stack([own, terms.row]), axis=1, return_inverse=True)
    heads = np.zeros((len(rows), k - 1))
    heads[line.ravel(), other - (other > own)] = values

    # LIBSVM counts only f > 0 as inside, so the boundary's thickness goes into b.
    b = np.ravel(nudged(function.b + rule.tolerance, 1) if isinstance(rule, Inside) else function.b)
    header = {**asdict(kernel), "nr_class": k, "total_sv": len(rows), "rho": -signs * b[places]}
    kind = "one_class" if isinstance(rule, Inside) else "epsilon_svr"
    if labels is not None:
        kind, header["label"] = "c_svc", labels[order]
        if calibration := model._calibration:
            header["probA"] = -calibration.slope.ravel()[places]
            header["probB"] = -signs * calibration.offset.ravel()[places]
        header["nr_sv"] = np.bincount(groups, minlength=k)
    yield f"svm_type {kind}\nkernel_type {names[type(kernel)]}\n"
    for key, numbers in header.items():
        yield " ".join([key, *map(sparse_lines.spelled, np.ravel(numbers))]) + "\n"
    yield "SV\n"
    first_index = 0 if isinstance(function, Lookup) or model._first_index == 0 else 1
    yield from sparse_lines.lines(heads, vectors[rows], first_index)


def _plain_function(model: Model) -> Hyperplane | Expansion | Lookup:
    """The decision functions of the raw rows, in a form that LIBSVM has."""
    function, preprocessing = model._function, model._preprocessing
    if model._calibration and model._calibration.softmax:
        raise _cannot_hold("a multinomial Logistic model", "Export it to ONNX")
    if isinstance(model._rule, EachLabel):
        raise _cannot_hold("a multi-label model", "Export it to ONNX")
    if isinstance(model._rule, Largest):
        raise _cannot_hold("one class against the rest", "Train with strategy='ovo'")
    if not isinstance(model._rule, Sign | Inside | Vote | Value) or (
        isinstance(model._rule, Value) and np.ndim(getattr(function, "b", 0))
    ):
        raise _cannot_hold("thresholds or several outputs", "Train a classifier or a regression")
    if model._threshold != EVEN:
        raise _cannot_hold("a threshold on the probability", "Write model.with_threshold(0.5)")
    if model._calibration and model._calibration.class_weights:
        raise _cannot_hold("class weights beside probabilities", "Train without one of them")
    if isinstance(function, Ball):
        if not isinstance(function.kernel, RBF):
            raise _cannot_hold("an EnclosingBall unless its kernel is RBF", "Train OneClass")
        function = replace(function.affine, b=function.affine.b - 1)  # k(x, x) = 1
    if preprocessing is None or preprocessing.plain:
        return function
    if not preprocessing.affine or not isinstance(function, Hyperplane):
        raise _cannot_hold(
            "scaling or categories", "Prepare the rows yourself and train with scale=None"
        )
    w = (function.w.T * preprocessing.factor).T
    return Hyperplane(w, function.b - preprocessing.origin @ w)


def _terms(function: Hyperplane | Expansion | Lookup) -> tuple[Any, Matrix, Any]:
    """The kernel, the support vectors as the file has them, and their coefficients."""
    if isinstance(function, Hyperplane):  # each w is written as the one support vector of its pair
        normals = function.w.reshape(function.width, -1).T
        return Linear(), normals, sparse.eye_array(len(normals))
    if isinstance(function, Lookup):
        return Precomputed(), function.support[:, None] + 1.0, function.coefficients
    return function.kernel, function.vectors, function.coefficients


def _whole_labels(classes: Any) -> Floats:
    labels = classes.astype(np.float64) if classes.dtype.kind in "biuf" else None
    if labels is None or (labels % 1).any() or np.abs(labels).max() > LARGEST_LABEL:
        raise _cannot_hold(f"the labels {classes[:3].tolist()}", "Train on whole-number labels")
    return np.asarray(labels)
