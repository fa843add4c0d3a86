"""CSV files as people save them."""

import pytest

import margins as mg
from margins._io.tables import read_table

CLEAN = "height,colour,kind\n1.5,red,a\n2,blue,b\n-3e1,red,a\n4,green,b\n"
EXPECTED = {
    "height": [1.5, 2, -30, 4],
    "colour": ["red", "blue", "red", "green"],
    "kind": list("abab"),
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ["kind"], **options)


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
    ],
)
def test_the_way_that_it_was_saved_changes_nothing(text, tmp_path):
    assert read(tmp_path, text).to_dict("list") == EXPECTED


def test_a_file_with_no_header_gets_numbered_columns(tmp_path):
    table = read(tmp_path, CLEAN.partition("\n")[2])
    assert table.to_dict("list") == dict(zip("123", EXPECTED.values(), strict=True))


def test_gaps_become_nan_and_labels_stay_text(tmp_path):
    table = read(tmp_path, "height,kind\nNA,007\n?,none\n,7\n4,7\n", labels="kind")
    assert table["height"].isna().tolist() == [True, True, True, False]
    assert table["kind"].tolist() == ["007", "none", "7", "7"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("height,kind\n", "no rows"),
        (CLEAN.replace("colour", "Height"), "two columns named"),
        (CLEAN + "5,red,a,extra\n", "line 6"),
        (CLEAN.replace("red", "röd").encode("latin-1"), "UTF-8"),
        (CLEAN + "".join(f"{k},red,a\n" for k in range(40)) + "3 cm,red,a\n", "line 46.*'3 cm'"),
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
        "item,a,b\n# 1,1,1\n# 2,-1,-1\n# a remark\nx,2,2\n",
        "# of rooms,area,y\n1,2,a\n3,4,b\n5,6,a\n",
    ],
)
def test_no_row_is_mistaken_for_a_header_or_a_remark(text, tmp_path):
    assert read(tmp_path, text).shape == (3, 3)


@pytest.mark.parametrize("header", ["0,1,2,3", "0,1,2,y", "400,410,420,class"])
def test_a_header_of_numbers_is_a_guess_that_is_announced_and_can_be_overruled(header, tmp_path):
    text = f"{header}\n5,6,7,a\n7,6,5,b\n"
    with pytest.warns(mg.MarginsWarning, match="line 1 .* --no-header"):
        assert list(read(tmp_path, text)) == header.split(",")
    assert list(read(tmp_path, text, header=True)) == header.split(",")
    assert len(read(tmp_path, text, header=False, labels="")) == 3


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("x,kind\n1/2,a\n0,b\n1/3,a\n", "counts as categories, because line 2 has '1/2'"),
        ('x,kind\n1,"5 inch\n2,b\n3,7 inch"\n4,a\n', "several lines, from line 2"),
    ],
)
def test_what_may_not_be_meant_is_announced(text, finding, tmp_path):
    with pytest.warns(mg.MarginsWarning, match=finding):
        read(tmp_path, text)


def test_both_ways_to_write_an_accent_are_one_value_in_the_files_first_spelling(tmp_path):
    table = read(tmp_path, "x,kind\n1,cafe\u0301\n2,tea\n3,caf\xe9\n4,\n", labels="kind")
    assert table["kind"].fillna("missing").tolist() == [
        "cafe\u0301",
        "tea",
        "cafe\u0301",
        "missing",
    ]


@pytest.mark.parametrize("other", ["Red", "red."])
def test_values_that_look_alike_are_kept_apart_with_a_warning(other, tmp_path):
    with pytest.warns(mg.MarginsWarning, match=f"'colour' has values that differ only.*'{other}'"):
        table = read(tmp_path, CLEAN.replace("red", other, 1))
    assert table["colour"].tolist() == [other, "blue", "red", "green"]
