import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler

import margins as mg
from margins._selection.preparation import (
    Statistics,
    checked_scale,
    preprocessing_for,
    read_columns,
)
from margins._tables.schema import MOST_CATEGORIES
from margins._tables.sources import table_of


def fit_preprocessing(X, scale=(-1, 1), **named):
    columns, _ = read_columns(table_of(X, flat_text=True), **named)
    statistics = Statistics.of(columns, np.ones(len(columns)))
    return preprocessing_for(columns, statistics, checked_scale(scale))


def test_the_training_range_becomes_the_scale_and_a_constant_column_stays_at_zero():
    preprocessing = fit_preprocessing([[0, 7, 10], [2, 7, 30], [4, 7, 20]])
    assert preprocessing([[0, 7, 10], [8, 9, 25]]).tolist() == [[-1, 0, -1], [3, 0, 0.5]]


@pytest.mark.parametrize("scale", [(-1, 1), (0, 1), (2, 5)])
def test_scaling_matches_scikit_learn(scale):
    X, new = np.random.default_rng(0).normal(3, 10, (2, 30, 4))
    expected = MinMaxScaler(scale).fit(X).transform(new)
    np.testing.assert_allclose(fit_preprocessing(X, scale=scale)(new), expected, atol=1e-13)


def test_sparse_rows_stay_sparse_and_differ_from_dense_ones_by_a_translation():
    X = sparse.random_array((60, 40), density=0.1, rng=0).toarray()
    X[:, 0] += 5
    preprocessing = fit_preprocessing(sparse.csr_matrix(X))
    rows = preprocessing(sparse.coo_array(X))
    assert rows.nnz <= np.count_nonzero(X)
    np.testing.assert_allclose(np.ptp(rows - fit_preprocessing(X)(X), axis=0), 0, atol=1e-14)
    np.testing.assert_allclose(preprocessing(X), rows.toarray())


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_missing_number_becomes_the_training_mean_with_a_warning(form):
    values = np.array([[0, np.nan], [np.nan, np.nan], [1, np.nan], [5, np.nan]])
    X = form(values.copy())
    with pytest.warns(mg.MarginsWarning, match="1 in column 0, 4 in column 1"):
        rows = fit_preprocessing(X, scale=None)(X)
    assert sparse.csr_array(rows).toarray().tolist() == [[0, 0], [2, 0], [1, 0], [5, 0]]
    np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else X, values)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " ?", "NA"])
def test_a_marker_for_a_gap_does_not_turn_numbers_into_categories(gap):
    X = [["1"], [gap], [3.0]]
    with pytest.warns(mg.MarginsWarning, match="missing"):
        assert fit_preprocessing(X)(X).tolist() == [[-1], [0], [1]]


def test_categories_follow_the_numbers_and_a_gap_is_a_category():
    X = pd.DataFrame({"colour": ["red", "blue", None], "size": [1, 2, 3]})
    assert fit_preprocessing(X)(X).tolist() == [[-1, 0, 0, 1], [0, 0, 1, 0], [1, 1, 0, 0]]


def test_an_unseen_category_sets_no_feature_and_is_reported():
    preprocessing = fit_preprocessing([["a"], ["b"]])
    with pytest.warns(mg.MarginsWarning, match=r"2 in column 'k' \(missing, 'c'\)"):
        rows = preprocessing([["c"], ["b"], [None]], ("k",))
    assert rows.tolist() == [[0, 0], [0, 1], [0, 0]]


def test_a_category_matches_however_its_accent_is_encoded():
    preprocessing = fit_preprocessing([["cafe\u0301"], ["tea"]])
    assert preprocessing([["caf\xe9"], ["cafe\u0301"]]).tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("one", [1, 1.0, "1", " 1.0", True, "TRUE", np.True_, np.float32(1), b"1"])
def test_a_category_matches_whatever_type_it_was_read_as(one):
    preprocessing = fit_preprocessing([["0"], ["1"], ["other"]])
    assert preprocessing(np.array([[one]], dtype=object)).tolist() == [[0, 1, 0]]


def test_long_codes_and_underscores_stay_distinct():
    X = [["12345678901234567890"], ["12345678901234567891"], ["1_2"], ["12"]]
    assert fit_preprocessing(X).features == 4


def test_numbers_are_categories_where_named_or_typed_so():
    X = pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical([5, 5, 6]), "c": [True, False, True]})
    assert fit_preprocessing(X).features == 1 + 2 + 1
    assert fit_preprocessing(X, categorical=["a"]).features == 3 + 2 + 1
    assert fit_preprocessing(sparse.csr_array([[0, 1], [2, 3]]), categorical=[0]).features == 3


def test_too_many_categories_are_refused_unless_the_column_is_named():
    X = pd.DataFrame({"town": [f"town{k}" for k in range(MOST_CATEGORIES + 1)] * 3})
    with pytest.raises(mg.MarginsError, match=r"'town' has at least 1,001 different.*Leave it out"):
        fit_preprocessing(X)
    assert fit_preprocessing(X, categorical="town")(X).nnz == len(X)


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_stray_word_among_numbers_is_refused(form):
    with pytest.raises(mg.MarginsError, match="'12kg' in row 200, which is not a plain number"):
        fit_preprocessing(form([[str(k % 30)] for k in range(200)] + [["12kg"]]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([["tall", 1]], "column 0 has 'tall' in row 0, but held numbers in training"),
        ([[1, np.inf]], "column 1 has infinity"),
        ([["1", 10**400]], "column 1 has infinity"),
        ([[1, 2, 3]], "3 columns, but the model was trained on 2"),
        (["a", "b"], "two dimensions"),
        (np.empty((0, 2)), "no rows"),
        ([[1j, 2]], "real numbers"),
    ],
)
def test_unusable_new_rows_are_refused(X, message):
    with pytest.raises(mg.MarginsError, match=message):
        fit_preprocessing([[0, 1], [2, 3]])(X)


@pytest.mark.parametrize(
    "arguments",
    [{"scale": (1, 1)}, {"scale": True}, {"categorical": ["z"]}, {"categorical": [True, False]}],
)
def test_unusable_arguments_are_refused(arguments):
    with pytest.raises(mg.MarginsError, match=next(iter(arguments))):
        fit_preprocessing([[0, 1], [2, 3]], **arguments)
