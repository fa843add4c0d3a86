"""CSV files as people save them."""

import numpy as np
import pandas as pd
import pytest

import margins as mg
from margins._tables import files, guessing
from margins._tables.files.options import Options
from tests.support import write

CLEAN = "height,colour,kind\n1.5,red,a\n2,blue,b\n-3e1,red,a\n4,green,b\n"
EXPECTED = {
    "height": [1.5, 2, -30, 4],
    "colour": ["red", "blue", "red", "green"],
    "kind": list("abab"),
}


def read(tmp_path, content, labels=None, known=("kind",), **options):
    """The file with the types that training guesses, as a data frame."""
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = files.read_table(str(path), Options(known=known, **options))
    for j, name in enumerate(table.names):
        table, _ = guessing.typed(table, j, labels=name == labels)
        guessing.refuse_stray_entries(table, j)
    return pd.DataFrame({name: c.cells for name, c in zip(table.names, table.content, strict=True)})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace("red", '"red"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n2", "\n\n,,\n2") + "\n\n",
        "Measurements of 2024\n\n" + CLEAN,
        "Measurements,,\n" + CLEAN.rstrip(),
        CLEAN + "\nSource: our own count\n",
        CLEAN.replace("2,blue", "height,colour,kind\n2,blue"),
        f"```csv\n{CLEAN}```\n",
        "# saved by NumPy today\n" + CLEAN.replace(",", " "),
    ],
)
def test_the_way_that_it_was_saved_changes_nothing(text, tmp_path):
    assert read(tmp_path, text).dropna(how="all").to_dict("list") == EXPECTED


SENTENCES = [
    '" It starts well, and never closes.',
    "Slow, dull, and far too long",
    'A "right on" film, if you like those',
    '"Great," he said of it',
    'It fits a screen of 7"',
]


@pytest.mark.parametrize("sentences", [SENTENCES, SENTENCES[::-1], SENTENCES[:2] + SENTENCES[4:]])
@pytest.mark.parametrize("labels", ["0 1 1 0 1", "ham spam ham ham spam"])
@pytest.mark.parametrize("header", ["", "text\tkind\n"])
def test_quotes_in_tab_separated_sentences_are_text(sentences, labels, header, tmp_path):
    rows = zip(sentences, labels.split(), strict=False)
    table = read(tmp_path, header + "".join(f"{text}  \t{label}\n" for text, label in rows))
    assert table.iloc[:, 0].tolist() == sentences


def test_quotes_still_enclose_a_value_among_unpaired_ones(tmp_path):
    table = read(tmp_path, 'size;kind\n"5 inch;"a"\n7" wide;"say ""b"""\n')
    assert table.to_dict("list") == {"size": ['"5 inch', '7" wide'], "kind": ["a", 'say "b"']}


@pytest.mark.parametrize("header", ["", "kind\n"])
def test_one_column_of_sentences_is_not_cut_at_its_commas_or_spaces(header, tmp_path):
    table = read(tmp_path, header + "\n".join(SENTENCES))
    assert table.to_numpy().tolist() == [[sentence] for sentence in SENTENCES]


def test_a_separator_that_is_given_settles_what_is_ambiguous(tmp_path):
    text = "1,a;b\n2,c;d\n"
    assert read(tmp_path, text, separator=",", header=False)["2"].tolist() == ["a;b", "c;d"]
    assert read(tmp_path, text, separator="Semicolon", header=False)["2"].tolist() == ["b", "d"]
    with pytest.raises(mg.MarginsError, match="Give one character"):
        read(tmp_path, text, separator=";;")


def test_a_value_that_equals_a_columns_number_is_no_header(tmp_path):
    assert len(read(tmp_path, "5,7,0\n6,8,0\n1,2,0\n", known=["1", "2", "3"])) == 3


@pytest.mark.parametrize("pair", [["042", "42"], ["02134", "10001"], ["9" * 17, "9" * 16 + "8"]])
def test_codes_that_would_lose_digits_stay_text(pair, tmp_path):
    assert read(tmp_path, "code,kind\n{},a\n{},b\n".format(*pair))["code"].tolist() == pair


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_an_encoding_can_be_named(encoding, tmp_path):
    content = ("\ufeff" * (encoding == "utf-8") + CLEAN.replace("red", "röd")).encode(encoding)
    assert read(tmp_path, content, encoding=encoding)["colour"][0] == "röd"


@pytest.mark.parametrize(("decimal", "expected"), [(".", 2.1), (",", 2100)])
def test_a_decimal_mark_that_is_given_settles_what_is_ambiguous(decimal, expected, tmp_path):
    assert read(tmp_path, "x;kind\n2.100;a\n950;b\n", decimal=decimal)["x"].tolist() == [
        expected,
        950,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;z;kind\n2.100;1,5;a\n950;2;b\n", [2100, 950]),
        ("x;z;kind\n2.100;1.5;a\n950;2;b\n", [2.1, 950]),
        ("x\tkind\n2.100\ta\n9.500\tb\n", [2.1, 9.5]),
        ('x,kind\n"2,100",a\n950,b\n', [2100, 950]),
    ],
)
def test_the_file_shows_its_decimal_mark(text, expected, tmp_path):
    assert read(tmp_path, text)["x"].tolist() == expected


def test_a_file_with_no_header_gets_numbered_columns(tmp_path):
    table = read(tmp_path, CLEAN.partition("\n")[2])
    assert table.to_dict("list") == dict(zip("123", EXPECTED.values(), strict=True))


def test_a_space_or_an_apostrophe_joins_only_thousands(tmp_path):
    table = read(tmp_path, "a;b;kind\n1 234;5'11;New\u00a0York\n- 12'000;3 4;New York\n")
    assert table["a"].tolist() == [1234, -12000]
    assert table["b"].tolist() == ["5'11", "3 4"]
    assert table["kind"].nunique() == 1


def test_gaps_become_nan_and_labels_stay_text(tmp_path):
    table = read(tmp_path, "height,kind\nNA,007\n?,none\n,7\n4,7\n", labels="kind")
    assert table["height"].isna().tolist() == [True, True, True, False]
    assert table["kind"].tolist() == ["007", "none", "7", "7"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("height,kind\n", "no rows"),
        (CLEAN.replace("colour", "height"), "two columns named"),
        ("8,#DIV/0!,9\n5,6,7\n7,6,5\n", "line 1 .* --no-header"),
        ("inf,a,b,c,3\n5,a,b,c,7\n7,d,e,f,5\n", "line 1 .* --no-header"),
        ("x;kind\n2.100;a\n950;b\n", "'2.100' in line 2.*--decimal"),
        ("x\tkind\n2,100\ta\n950\tb\n", "'2,100' in line 2.*--decimal"),
        ("x,kind\n3.1,a\n3.10,b\n", "'3.10' in line 3.*--categorical"),
        ("kind,x,z\na,1,2\nb,4\na,5,6\n", "line 3 has fewer than the 3 fields"),
        ("x,kind\n" + "".join(f"{k % 30} miles,a\n" for k in range(90)), "'0 miles' in line 2"),
        ('x,kind\n1,"5 inch\n2,b\n3,7 inch"\n4,a\n', "one value of lines 2 to 4"),
        ('x,kind\n1,"a, b"\n2,"b\n3,a\n', "line 3 opens a quote"),
        ('{"height":1,"kind":"a"}\n{"height":2,"kind":"b"}\n', "JSON"),
        (CLEAN + "5,red,a,extra\n", "line 6"),
        (CLEAN.replace("red", "röd").encode("latin-1"), "UTF-8.*--encoding"),
        (CLEAN + "".join(f"{k},red,a\n" for k in range(40)) + "3 cm,red,a\n", "'3 cm' in line 46"),
    ],
)
def test_what_is_ambiguous_is_named(content, cause, tmp_path):
    with pytest.raises(mg.MarginsError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,-1\n0,0,-1\n0,3,1\n",
        "0,1,a\n2,3,a\n4,5,b\n",
        "1,2,3\n4,5,6\n7,8,8\n",
        "sunny,hot,no\nrainy,hot,yes\nsunny,mild,no\n",
        "id1,hot,no\nid2,hot,yes\nid3,mild,no\n",
        "item,a,b\n# 1,1,1\n# 2,-1,-1\n# a remark\nx,2,2\n",
        "# of rooms,area,y\n1,2,a\n3,4,b\n5,6,a\n",
    ],
)
def test_no_row_is_mistaken_for_a_header_or_a_remark(text, tmp_path):
    assert read(tmp_path, text).shape == (3, 3)


@pytest.mark.parametrize("header", ["0,1,2,3", "0,1,2,y", "400,410,420,class"])
def test_a_header_of_numbers_must_be_confirmed(header, tmp_path):
    text = f"{header}\n5,6,7,a\n7,6,5,b\n"
    with pytest.raises(mg.MarginsError, match=r"line 1 .* --no-header"):
        read(tmp_path, text)
    assert list(read(tmp_path, text, header=True)) == header.split(",")
    assert len(read(tmp_path, text, header=False)) == 3


def test_the_numbers_that_pandas_gives_to_columns_are_a_header(tmp_path):
    text = pd.DataFrame(np.full((2, 3), 0.5)).to_csv(index=False)
    assert read(tmp_path, text).shape == (2, 3)


def test_a_value_may_run_over_several_lines(tmp_path):
    table = read(tmp_path, 'x,note,kind\n1,"Dear all,\n\nit broke",a\n2,fine,b\n')
    assert table["note"].tolist() == ["Dear all,\n\nit broke", "fine"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["red", "NA", "blue"], ["red", None, "blue"]),
        (["red", "NA", ""], ["red", "NA", None]),
        (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
        (["mild", "none", "?"], ["mild", "none", None]),
    ],
)
def test_a_word_is_a_gap_only_where_it_can_be_no_category(cells, expected, tmp_path):
    table = read(tmp_path, "x,kind\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert [None if pd.isna(cell) else cell for cell in table["kind"]] == expected


def test_a_label_that_may_be_a_gap_is_refused(tmp_path):
    with pytest.raises(mg.MarginsError, match=r"'NA' in line 3.*--categorical"):
        read(tmp_path, "x,kind\n1,EMEA\n2,NA\n3,APAC\n", labels="kind")


def test_both_ways_to_write_an_accent_are_one_value_in_the_files_first_spelling(tmp_path):
    table = read(tmp_path, "x,kind\n1,cafe\u0301\n2,tea\n3,caf\xe9\n4,\n", labels="kind")
    assert table["kind"].fillna("missing").tolist() == [
        "cafe\u0301",
        "tea",
        "cafe\u0301",
        "missing",
    ]


@pytest.mark.parametrize("other", ["Red", "red.", "\uff52\uff45\uff44"])
def test_words_that_look_alike_are_one_in_their_commonest_spelling(other, tmp_path):
    table = read(tmp_path, CLEAN.replace("red", other, 1) + "5,red,A\n")
    assert table["colour"].tolist() == ["red", "blue", "red", "green", "red"]
    assert table["kind"].tolist() == list("ababA")


@pytest.mark.parametrize(
    "numbers",
    [
        [f"{k % 24:02}" for k in range(120)],
        [f"{997 * k:06}" for k in range(120)],
        [str(1723976953000000 + 10**6 * k) for k in range(120)],
    ],
)
def test_hours_padded_amounts_and_long_counts_are_numbers(numbers, tmp_path):
    table = read(tmp_path, "x,kind\n" + "".join(f"{each},a\n" for each in numbers))
    assert table["x"].tolist() == list(map(int, numbers))


def test_postcodes_are_codes_and_match_without_their_zeros(command):
    write("t.csv", "zip,y", *(f"{100 * (k % 80):05},{k % 2}" for k in range(240)))
    write("new.csv", "zip", "100", "00200", "7900")
    command("train t.csv -o m")
    assert command("predict m new.csv") == ("1\n0\n1\n", "")


@pytest.mark.parametrize("separator", ",;")
def test_a_model_remembers_its_decimal_comma(separator, command):
    pd.DataFrame({"x": np.arange(20) / 2, "y": np.arange(20) > 9}).to_csv(
        "t.csv", sep=separator, decimal=",", index=False
    )
    write("new.csv", f"x{separator}note", f'"1,125"{separator}a')
    command("train t.csv -o m")
    assert command("predict m new.csv").out == "False\n"
