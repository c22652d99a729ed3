"""Column roles, labels and decimal marks of table files."""

import pandas as pd
import pytest
from io_helpers import write_and_read

from deepjury.io.labels import unify_labels
from deepjury.io.options import ReadOptions
from deepjury.io.sources import Source

VISITS = "person,day,x,note,label\nann,25/03/2024,1.5,a,yes\nbob,01/02/2024,2,b,no\nann,2024-01-01,3,c,no\n"


def read_with_training_format(tmp_path, training_content, content, **options):
    training_set = write_and_read(tmp_path / "train.csv", training_content)
    (tmp_path / "test.csv").write_text(content)
    source = Source(str(tmp_path / "test.csv"), labelled=False, options=ReadOptions(**options))
    return source.match_dataset(training_set).read().X


def test_group_time_and_ignored_columns(tmp_path):
    content = VISITS + "cy,26/03/2024,4,d,no\n"
    roles = {"group_column": "person", "time_column": "day"}
    dataset = write_and_read(tmp_path / "data.csv", content, ignored=("note",), **roles)
    assert list(dataset.X) == ["day", "x"] and dataset.groups.tolist() == ["ann", "bob", "ann", "cy"]
    assert (dataset.times - dataset.times.min()).tolist() == [84, 31, 0, 85]
    dataset = write_and_read(tmp_path / "data.csv", content, time_column="x", ignored=("x", "day"))
    assert list(dataset.X) == ["person", "note"] and dataset.times.tolist() == [1.5, 2, 3, 4]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"group_column": "person"}, "group column 'person' has no value in row 5"),
        ({"time_column": "x"}, "time column 'x' has no value in row 5"),
        ({"time_column": "note"}, "'note' holds times, but row 1 has 'a'"),
        ({"ignored": ("notes",)}, "no column 'notes'.*it has 'note'"),
        ({"target": "label", "group_column": "label"}, "cannot also be"),
    ],
)
def test_invalid_role_names_the_cause(tmp_path, roles, message):
    with pytest.raises(ValueError, match=message):
        write_and_read(tmp_path / "data.csv", VISITS + "\n,2024-01-02,,d,no\n", **roles)


def test_default_target_is_not_a_column_with_another_role(tmp_path):
    assert write_and_read(tmp_path / "data.csv", "x,y,person\n1,a,p\n2,b,q\n", group_column="person").y.name == "y"


def test_indian_digit_grouping(tmp_path):
    assert write_and_read(tmp_path / "data.tsv", "a\tlabel\n₹1,81,290\tx\n₹9,500\ty\n").X["a"].tolist() == [
        181290,
        9500,
    ]


def test_decimal_option_resolves_an_ambiguous_cell(tmp_path):
    content = "a;label\n1,200;x\n3,400;y\n"
    assert [write_and_read(tmp_path / "data.csv", content, decimal=m).X.loc[1, "a"] for m in ",."] == [1.2, 1200]


def test_decimal_mark_of_the_training_data_applies_to_any_other_rows(tmp_path):
    commas, points = "a\tb\tlabel\n5.705\t0,6\tx\n", "a\tb\tlabel\n5.705\t0.6\tx\n"
    one_row, two_rows = "a\tb\n8.500\t3\n", "a\tb\n8.500\t3\n2.000\t2,5\n"
    assert read_with_training_format(tmp_path, commas, one_row).loc[1, "a"] == 8500
    assert read_with_training_format(tmp_path, commas, two_rows).loc[1, "a"] == 8500
    assert read_with_training_format(tmp_path, commas, "a,b\n8.500,3\n").loc[1, "a"] == 8.5
    assert read_with_training_format(tmp_path, points, one_row).loc[1, "a"] == 8.5
    assert read_with_training_format(tmp_path, points, "a\tb\n8,5\t3\n").loc[1, "a"] == 8.5
    with pytest.raises(ValueError, match="'8.500' may separate decimals or thousands.*--decimal"):
        read_with_training_format(tmp_path, points, two_rows)
    assert read_with_training_format(tmp_path, points, two_rows, decimal=",").loc[1, "a"] == 8500


def test_further_rows_match_the_training_columns(tmp_path):
    training_content = "code;price;label\n007;$10;x\nA12;free;y\n"
    X = read_with_training_format(tmp_path, training_content, "note,PRICE, Code,note\na,$10,007,b\n")
    assert X.loc[1].to_dict() == {"price": "$10", "code": "007"}
    assert read_with_training_format(tmp_path, "x;label\n1,5;a\n", "x\n1,5\n2,5\n")["x"].tolist() == [1.5, 2.5]
    with pytest.raises(ValueError, match="'code' is used twice"):
        read_with_training_format(tmp_path, training_content, "code,price,code\n1,2,3\n")


def test_total_is_a_class_where_it_is_data(tmp_path):
    for last_rows in ("4,,Total\n5,,Total\n", "4,1,Total\n"):
        dataset = write_and_read(tmp_path / "data.csv", "a,b,label\n" + "1,2,Partial\n" * 9 + last_rows)
        assert dataset.y.iloc[-1] == "Total" and not dataset.skipped_rows


def test_labels_are_integers_only_if_written_as_integers(tmp_path):
    content = "a,label\n1,10\n2,-1\n3,\n4,10.0\n5,NA\n"
    assert write_and_read(tmp_path / "data.csv", content).y.tolist() == [10, -1, pd.NA, 10, pd.NA]
    assert write_and_read(tmp_path / "data.csv", "a,label\n1,1.0\n2,01\n").y.tolist() == ["1.0", "01"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("Yes Yes yes No no no", "Yes Yes Yes no no no"),
        ("TRUE True True 1 0 false false", "True True True True false false false"),
        ("1.0 1.0 1 0", "1 1 1 0"),
        ("cat cat Cat CAT dog", "cat cat cat cat dog"),
        ("cafe\u0301 café tea", "café café tea"),
        ("tea tea tea\u200b", "tea tea tea"),
        ("hid hId had", "hid hId had"),
        ("AA Aa aa a A", "AA Aa aa a A"),
        ("NA EU 1", "NA EU 1"),
        ("None 1 2", "None 1 2"),
        ("1.1 1.10 T F N", "1.1 1.10 T F N"),
    ],
)
def test_spellings_of_one_class_are_unified(labels, expected):
    assert unify_labels(pd.Series(labels.split())).tolist() == expected.split()


MEASUREMENTS = "".join(f"{index}.5,{index % 3},{'ab'[index % 2]}\n" for index in range(20))


@pytest.mark.parametrize(
    "subheader", ["mm,kg,\n", "[mm],[1/min],[-]\n", "mm,,\n", "Length?,Count?,Verdict?\nmm,kg,\n", "---,---,---\n"]
)
def test_rows_of_units_are_skipped_and_counted(tmp_path, subheader):
    content = "x,n,label\n" + subheader + MEASUREMENTS
    dataset = write_and_read(tmp_path / "data.csv", content)
    assert len(dataset.skipped_rows) == subheader.count("\n") and dataset.y.tolist() == ["a", "b"] * 10
    assert dataset.X["n"].tolist() == [index % 3 for index in range(20)]
    assert read_with_training_format(tmp_path, content, content).equals(dataset.X)


@pytest.mark.parametrize("row", ["NA,NA,c", "unknown,unknown,a", "<5,<1,c", "typo,2,c", "typo,,c"])
def test_first_data_row_is_not_a_row_of_units(tmp_path, row):
    assert not write_and_read(tmp_path / "data.csv", f"x,n,label\n{row}\n{MEASUREMENTS}").skipped_rows


def test_rule_of_a_markdown_table_is_not_a_class(tmp_path):
    content = "| colour | label |\n|:---|---|\n" + "| red | a |\n| blue | b |\n" * 10
    assert write_and_read(tmp_path / "data.txt", content).y.tolist() == ["a", "b"] * 10


def test_row_of_descriptions_above_one_number_column(tmp_path):
    content = "x,label\npoints,text\n" + "1,a\n2,b\n" * 10
    assert write_and_read(tmp_path / "data.csv", content).y.tolist() == ["a", "b"] * 10


def test_footnotes_are_skipped_only_below_numbers(tmp_path):
    dataset = write_and_read(tmp_path / "data.csv", f"x,n,label\n{MEASUREMENTS}7,,\n,,\nSource: survey,,\n* draft,,\n")
    assert dataset.skipped_rows == {22: "empty row", 23: "footnote", 24: "footnote"}
    assert not write_and_read(tmp_path / "data.csv", "city,label\n" + "Oslo,a\nBern,b\n" * 5 + "Rome,\n").skipped_rows


def test_repeated_header_in_another_order_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="row 21 repeats the header with the columns in another order"):
        write_and_read(tmp_path / "data.csv", f"x,n,label\n{MEASUREMENTS}n,x,label\n{MEASUREMENTS}")


def test_comment_is_the_header_only_if_no_names_follow(tmp_path):
    dataset = write_and_read(tmp_path / "data.csv", "# sites: a, b, c\nx,n,label\n" + MEASUREMENTS)
    assert list(dataset.X) == ["x", "n"] and not dataset.skipped_rows
    assert write_and_read(tmp_path / "data.csv", "# x,n,label\n" + MEASUREMENTS).X.shape == (20, 2)


@pytest.mark.parametrize("marker", ["#N/A", "#REF!", "#NAME?", "\\N", "<NA>"])
def test_null_marker_is_not_a_class(tmp_path, marker):
    labels = write_and_read(tmp_path / "data.csv", f"x,label\n1,good\n2,{marker}\n3,bad\n").y
    assert labels.isna().tolist() == [False, True, False]


def test_numbers_written_as_text_formulas(tmp_path):
    dataset = write_and_read(tmp_path / "data.csv", 'x,label\n="1.50",a\n"=""-2""",b\n')
    assert dataset.X["x"].tolist() == [1.5, -2]
