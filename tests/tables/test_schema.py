"""What each column is to a model: free text, times, categories, or no data at all."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import margins as mg
from margins._base.arrays import dense
from margins._selection import preparation
from margins._tables.sources import table_of
from tests.selection.test_preprocessing import fit_preprocessing
from tests.support import ONE_FIT

MESSAGES = [
    f"{opening} {offer}, Café no. {k}!"
    for k, opening in enumerate(["You've won", "See you at", "Claim a FREE", "Lunch is at"])
    for offer in ["the prize", "the the office", "a voucher"]
]


def read_columns(X, *named):
    return preparation.read_columns(table_of(X), *named)


def quickly_tuned(X, y):
    return mg.tune(X, y, kernel="linear", C=[100], refine=False, folds=3)


def test_free_text_gets_scikit_learns_tf_idf_and_survives_saving(tmp_path):
    X, new = pd.DataFrame({"message": MESSAGES, "size": range(12)}), ["FREE free unheard", ""]
    peer, preprocessing = TfidfVectorizer().fit(MESSAGES), fit_preprocessing(X)
    words = [f"message:{word}" for word in peer.get_feature_names_out()]
    assert preprocessing.feature_names(X.columns) == ("size", *words)
    found = dense(preprocessing([[new[0], 0], [None, 0]]))
    assert_allclose(found[:, 1:], peer.transform(new).toarray())
    (model := quickly_tuned(X, [1, 1, 1, 0, 0, 0] * 2).model).save(tmp_path / "model")
    assert_allclose(mg.load(tmp_path / "model").decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("flat", [list, np.array, pd.Series])
def test_a_flat_list_of_texts_is_one_column(flat):
    model = quickly_tuned(flat(MESSAGES), [1, 1, 1, 0, 0, 0] * 2).model
    assert model.predict(flat(["claim it free", "see you at lunch"])).tolist() == [1, 0]


def test_sentences_are_text_with_a_note_but_repeated_answers_are_categories():
    X = pd.DataFrame({"message": MESSAGES, "answer": ["I fully agree", "I do not agree"] * 6})
    columns, notes = read_columns(X, None)
    assert (list(columns.texts), columns.schema.categorical) == ([0], (1,))
    assert "'message' as free text" in notes[0]
    assert list(read_columns(X, "message", ["answer"])[0].texts) == [1]


@pytest.mark.parametrize(
    ("categorical", "text", "cause"),
    [(0, 0, "both"), (None, 1, "no word"), (None, "body", "text names 'body'")],
)
def test_unusable_text_columns_are_refused(categorical, text, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        read_columns([["some words", 1], ["more words", 2]], categorical, text)


DAYS = pd.date_range("2024-03-01", periods=5)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.as_unit("ns"),
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.strftime("%Y-%m-%d"),
        DAYS - DAYS[0],
    ],
)
@pytest.mark.parametrize("others", [{}, {"size": 1}])
def test_times_are_quantities(times, others):
    X = pd.DataFrame({"when": times, **others})
    assert_allclose(fit_preprocessing(X, scale=(0, 4))(X)[:, 0], range(5), atol=1e-9)


def test_times_and_numbers_do_not_pass_for_each_other():
    with pytest.raises(mg.MarginsError, match="held dates"):
        fit_preprocessing(pd.DataFrame({"when": DAYS}))([[3.0]])
    with pytest.raises(mg.MarginsError, match="held numbers"):
        fit_preprocessing([[1], [2]])([["2024-03-01"]])
    with pytest.raises(mg.MarginsError, match="held spans"):
        fit_preprocessing(pd.DataFrame({"stay": DAYS - DAYS[0]}))(pd.DataFrame({"stay": DAYS}))
    for frame in (pd.DataFrame, pl.DataFrame):
        with pytest.raises(mg.MarginsError, match=r"column 'when'.*as tune does"):
            mg.Regression(frame({"size": [1.5] * 5, "when": DAYS.to_numpy()}), range(5))


MOMENTS = pd.to_datetime(["1999-12-31 08:30", "2024-02-03 17:00", "2024-03-02 00:00"])


def days_of(texts, **named):
    X = pd.DataFrame({"when": texts})
    return fit_preprocessing(X, scale=None, **named)(X)[:, 0]


@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%SZ", " %I:%M %p"])
@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%b %d, %Y", "%d %B %Y",
        "%d-%b-%y", "%a, %d %b %Y", "%Y年%m月%d日",
    ],
)  # fmt: skip
def test_a_date_in_any_spelling_that_shows_its_order_is_that_date(spelling, clock):
    moments = MOMENTS if clock else MOMENTS.normalize()
    expected = [(each - dt.datetime(1970, 1, 1)) / dt.timedelta(1) for each in moments]
    assert_allclose(days_of([each.strftime(spelling + clock) for each in moments]), expected)


@pytest.mark.parametrize("texts", [["01/02/2024", "03/04/2024"], ["31/01/24", "15/02/24"]])
def test_a_date_that_reads_two_ways_needs_its_format(texts):
    with pytest.raises(mg.MarginsError, match=f"'{texts[0]}' in row 0.*date_format="):
        days_of(texts)
    expected = pd.to_datetime(texts, dayfirst=True, format="mixed") - pd.Timestamp(0)
    assert days_of(texts, date_format="%d/%m/%Y").tolist() == expected.days.tolist()


def test_the_model_keeps_the_order_of_day_and_month():
    preprocessing = fit_preprocessing([["13/01/1970"], ["01/01/1970"]], scale=None)
    assert preprocessing([["02/01/1970"], ["1970-01-03"]]).tolist() == [[1], [2]]
    with pytest.raises(mg.MarginsError, match="held dates in the order %d/%m/%Y"):
        preprocessing([["01/13/1970"]])


@pytest.mark.parametrize("stray", ["2024-02-30", "2024-13-01", "unknown"])
def test_a_stray_entry_among_dates_is_refused(stray):
    with pytest.raises(mg.MarginsError, match=f"'{stray}' in row 5"):
        days_of([*DAYS.strftime("%Y-%m-%d"), stray])


@pytest.mark.parametrize("date_format", ["dd/mm/yyyy", "%Q", 7, "%d|%m|%Y"])
def test_a_date_format_that_reads_nothing_is_refused(date_format):
    with pytest.raises(mg.MarginsError, match="format"):
        days_of(["red", "green"], date_format=date_format)


@pytest.mark.parametrize(
    "texts", [["may", "jun"], ["1.2.3", "1.2.10"], ["16:9", "16:10"], ["20-45-77", "40-33-91"]]
)
def test_what_only_resembles_a_time_is_a_category(texts):
    assert fit_preprocessing(pd.DataFrame({"it": texts})).categories == (tuple(sorted(texts)),)


def test_spans_in_text_are_spans():
    texts = ["3 days", "-1 days +18:00:00", "1 day, 12:00:00", "06:00:00"]
    assert days_of(texts).tolist() == [3, -0.25, 1.5, 0.25]


@pytest.mark.parametrize("unit", ["date", "ns", "ms"])
def test_polars_times_predict_alike_in_any_unit(unit):
    columns = {"load": [0.5, 1.5] * 10, "day": pd.date_range("2024-01-01", periods=20).to_numpy()}
    y, day = [0] * 10 + [1] * 10, pl.col("day").dt
    frame = pl.DataFrame(columns).with_columns(
        day.date() if unit == "date" else day.cast_time_unit(unit)
    )
    for trained in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert mg.tune(trained, y, **ONE_FIT).model.predict(frame).tolist() == y


@pytest.mark.parametrize("kind", [pl.Categorical, pl.String])
def test_declared_text_of_digits_is_categories(kind):
    X = pl.DataFrame({"shop": pl.Series(["10", "20", "30"] * 8, dtype=kind)})
    for frame in (X, X.to_pandas(), X.to_arrow(), X.to_dicts()):
        assert mg.tune(frame, [0, 1, 0] * 8, **ONE_FIT).model.predict(X).tolist() == [0, 1, 0] * 8


def test_text_of_measurements_is_never_left_out_or_made_categories():
    texts = [f"{k}.5" for k in range(30)]
    for numbers in (texts, [str(1000 * k + 7) for k in range(30)]):
        with pytest.raises(mg.MarginsError, match="declared as text, but holds numbers"):
            fit_preprocessing(pd.DataFrame({"power": numbers, "x": 1}))
    assert fit_preprocessing(pd.DataFrame({"power": [*texts, "?"]}), scale=None).fill == 15


def test_hindi_words_keep_their_vowel_signs():
    things = ["खाना", "पानी", "आम", "दूध", "केला"]
    texts = [f"{a} {b} {c} है" for a in ("यह", "वह") for b in things for c in ("मीठा", "बुरा")]
    model = mg.tune(pd.DataFrame({"review": texts}), ["good", "bad"] * 10, **ONE_FIT).model
    assert "review:मीठा" in model.feature_names
    assert model.predict(["यह सेब मीठा है", "यह सेब बुरा है"]).tolist() == ["good", "bad"]


def test_a_script_without_spaces_gives_characters_and_their_pairs():
    words = fit_preprocessing([["好吃的 rice"], ["น้ำดี"]], text=0).vocabularies[0].words
    assert set(words) == {"好", "吃", "的", "好吃", "吃的", "rice", "น้", "ำ", "ดี", "น้ำ", "ำดี"}
    things, verdicts = ["米饭", "面条", "服务", "房间", "咖啡"], ("非常满意", "特别糟糕")
    texts = [a + b + c for a in ("今天的", "昨天的") for b in things for c in verdicts]
    model = mg.tune(texts, ["good", "bad"] * 10, **ONE_FIT).model
    assert model.predict(["这里的早餐非常满意", "这里的早餐特别糟糕"]).tolist() == ["good", "bad"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("who", [f"p{k % 6}@example.org" for k in range(60)]),
        ("who", [f"Ann Marie Lee <p{k}@example.org>" for k in range(60)]),
        ("who", pd.Categorical([f"p{k}@example.org" for k in range(60)])),
        ("card", [f"X-{k}" if k % 2 else "unknown" for k in range(60)]),
        ("ticket", [f"T{k}" for k in range(60)]),
        ("phone", [f"+44 20 7946 {k:04}" for k in range(60)]),
        ("Unnamed: 0", np.arange(60) % 30),
        ("index", np.arange(60)[::-1]),
        ("PassengerId", 7 * np.arange(60)),
        ("customer_id", [f"{k:04}" for k in range(60)]),
    ],
)
def test_a_column_that_only_tells_rows_apart_is_left_out_unless_it_is_named(name, values, tmp_path):
    X, y = pd.DataFrame({name: values, "x": np.arange(60) % 7}), np.arange(60) % 7 > 2
    tuned = mg.tune(X, y, **ONE_FIT)
    assert f"Left out column {name!r}" in str(tuned)
    tuned.model.save(tmp_path / "model")
    assert (model := mg.load(tmp_path / "model")).feature_names == ("x",)
    for rows in (X, X[["x"]], X.to_numpy()):
        assert model.predict(rows).tolist() == y.tolist()
    assert len(mg.tune(X, y, categorical=name, **ONE_FIT).model.feature_names) == 1 + len(
        set(values)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", range(60)),
        ("paid", range(60)),
        ("index", range(100, 700, 10)),
        ("shop_id", [1, 2] * 30),
    ],
)
def test_a_quantity_is_not_taken_for_an_identifier(name, values):
    assert fit_preprocessing(pd.DataFrame({name: values, "z": 1})).features == 2


def test_rows_without_names_keep_their_positions_beside_an_identifier():
    X = [[f"T{k}", k % 7] for k in range(60)]
    model = mg.tune(X, [k % 7 > 2 for k in range(60)], **ONE_FIT).model
    assert (model.feature_names, model.predict([["T99", 6]]).tolist()) == (("x1",), [True])


def test_dicts_lists_and_polars_need_neither_pandas_nor_pyarrow():
    script = """if True:
        import sys; sys.modules.update(pandas=None, pyarrow=None)
        import margins as mg, polars as pl
        rows = [{"day": f"2024-01-{k + 1:02}", "port": "ab"[k % 2]} for k in range(20)]
        model = mg.tune(rows, [k > 9 for k in range(20)], kernel="linear", C=[9], folds=2).model
        print(*model.predict(pl.DataFrame(rows[::19])), *model.predict([["2025-01-01", "a"]]))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False True True\n"


def test_lists_are_refused_as_features_and_as_the_labels_of_two_classes():
    lists = pd.Series([["a"], ["a", "b"], ["b", "a"]] * 4)
    with pytest.raises(mg.MarginsError, match="a list or a set of labels"):
        mg.SoftMargin(np.arange(12.0)[:, None], lists)
    with pytest.raises(mg.MarginsError, match="column 'tags' holds lists"):
        mg.tune(pd.DataFrame({"tags": lists}), [0, 1] * 6)


@pytest.mark.parametrize(
    "pair", [("3.1", "3.10"), ("042", "42"), ("1e3", "1000"), ("NA", "None"), ("NA", None)]
)
def test_categories_that_are_spelled_differently_stay_apart(pair):
    X = [[pair[0]], [pair[1]], ["other"]]
    rows = fit_preprocessing(X)(X)
    assert (rows @ rows.T).tolist() == np.eye(3).tolist()


def test_long_whole_numbers_stay_apart_as_categories():
    X = pd.DataFrame({"id": [2**60, 2**60 + 1], "size": [0.5, 1.5]})
    assert fit_preprocessing(X, categorical="id").features == 3


def test_a_code_that_was_read_as_a_number_matches_only_where_that_is_clear():
    preprocessing = fit_preprocessing([["042"], ["3.1"], ["3.10"], ["other"]])
    assert preprocessing([[42]]).tolist() == [[1, 0, 0, 0]]
    with pytest.raises(mg.MarginsError, match=r"'3\.1' or '3\.10'"):
        preprocessing([[3.1]])
    with pytest.warns(mg.MarginsWarning, match="unseen.*'3.100'"):
        preprocessing([["3.100"]])


def test_a_gap_in_a_column_that_has_no_effect_is_not_reported():
    assert fit_preprocessing([[0, 7], [2, 7]])([[2, np.nan]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "names", [["a", "b", 2024], [2022, 2023, 2024], [2, 1, 0], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_columns_match_by_name_whatever_the_type_of_the_names(names):
    X = pd.DataFrame(np.diag([1.0, 2, 3]), columns=names)
    model = mg.SoftMargin(X, [0, 1, 1], C=10).solve().model
    assert model.predict(X.iloc[:, ::-1]).tolist() == [0, 1, 1]
    assert model.predict(X.to_dict("records")).tolist() == [0, 1, 1]


def test_names_never_give_way_to_positions():
    X = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    named, unnamed = (mg.SoftMargin(rows, [0, 1, 1]).solve().model for rows in (X, np.eye(3)))
    with pytest.raises(mg.MarginsError, match=r"lacks.*'c'"):
        named.predict(X[["b", "a", "a"]])
    with pytest.raises(mg.MarginsError, match="more than one column named 'a'"):
        named.predict(X[["a", "b", "c", "a"]])
    with pytest.raises(mg.MarginsError, match=r"lacks.*'c'"):
        named.predict([{"a": 1, "b": 2, "C": 3}])
    for model in (named, unnamed):
        with pytest.raises(mg.MarginsError, match="by number or by position"):
            model.predict(X.set_axis([2, 0, 1], axis=1))


@pytest.mark.parametrize(
    "text",
    [
        "1970-01-02 14:00:00 UTC+02:00", "1970-01-02 14:00:00 GMT+0200", "19700102T120000Z",
        "02/Jan/1970:13:00:00 +0100", "Fri Jan  2 12:00:00 1970", "02Jan1970:12:00:00",
        "02-Jan-70 12.00.00 PM", "1970:01:02 12:00:00",
    ],
)  # fmt: skip
def test_the_spellings_of_other_programs_are_read(text):
    assert days_of([text]).tolist() == [1.5]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["45:00", "59:59", "1:00:01"], "hours or minutes"),
        (["10-Apr-49", "10-Apr-99"], "either century"),
        (["Aug-24", "Sep-24"], "date_format="),
        ([f"2024-08-18 10:29:{k} XST" for k in range(10, 40)], "date_format="),
    ],
)
def test_times_that_could_be_misread_are_refused(texts, cause):
    with pytest.raises(mg.MarginsError, match=cause):
        days_of(texts)


def test_a_time_of_day_may_have_twelve_hours():
    assert days_of(["12:00 AM", "06:00 am", "6:00:00 PM"]).tolist() == [0, 0.25, 0.75]


@pytest.mark.parametrize(
    "values",
    [
        [f"{year}-{(year + 1) % 100:02}" for year in range(2004, 2020)] * 3,
        ["< 1 year", *(f"{k} years" for k in range(2, 10)), "10+ years"] * 3,
        [f"S{k % 42}" for k in range(80)],
        ["AABB", "AaBb", "AAbb", "aabb"] * 3,
    ],
)
def test_ordinary_categories_stay_as_they_are(values):
    assert fit_preprocessing([[value, 1] for value in values]).categories == (
        (*sorted(set(values)),),
    )


def test_an_address_in_free_text_gives_no_words():
    assert fit_preprocessing([["write to ann.lee@example.org now"]], text=0).vocabularies[
        0
    ].words == ("now", "to", "write")


def test_a_dict_of_dicts_or_series_is_read_by_its_values():
    frame = pd.DataFrame({"a": [3.0, 1, 2], "b": ["x", "y", "x"]})
    expected = fit_preprocessing(frame)(frame)
    assert_allclose(fit_preprocessing(frame.to_dict())(dict(frame)), expected)
    with pytest.raises(mg.MarginsError, match="different indexes"):
        fit_preprocessing({"a": frame.a, "b": frame.b[::-1]})
    with pytest.raises(mg.MarginsError, match="collect"):
        fit_preprocessing(pl.from_pandas(frame).lazy())


def test_periods_and_intervals_are_the_same_in_arrow():
    frame = pd.DataFrame({"month": DAYS.to_period("D"), "band": pd.cut(range(5), 2)})
    preprocessing = fit_preprocessing(frame)
    assert_allclose(preprocessing(pa.Table.from_pandas(frame)), preprocessing(frame))
