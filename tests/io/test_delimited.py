"""CSV and TSV files in the dialects that programs write."""

import bz2
import gzip
import os

import numpy as np
import pandas as pd
import pytest
from io_helpers import read_path, write_and_read

from deepjury.io import delimited
from deepjury.io.cells import TEXT_DTYPE
from deepjury.io.sources import Source

HEADER = ["size", "count", "colour", "label"]
ROWS = [["1.5", "1200", "red", "NA"], ["-2.25", "3", "dark blue", "None"], ["", "45000", "red", "007"]] * 4
COMMA_ROWS = [[cell.replace(".", ",") for cell in row] for row in ROWS]


def format_csv(rows=ROWS, header=HEADER, sep=",", end="\n"):
    return "".join(sep.join(row) + end for row in [header, *rows])


def assert_reference_table(dataset):
    expected = {
        "size": [1.5, -2.25, np.nan],
        "count": [1200.0, 3, 45000],
        "colour": pd.array(["red", "dark blue", "red"], TEXT_DTYPE),
    }
    actual = dataset.X.dropna(axis=1, how="all").reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, pd.concat([pd.DataFrame(expected)] * 4, ignore_index=True))
    assert dataset.y.tolist() == ["NA", "None", "007"] * 4


DIALECTS = {
    "clean": format_csv(),
    "windows": "\ufeff" + format_csv(end="\r\n"),
    "classic mac": format_csv(end="\r"),
    "doubled carriage return": format_csv(end="\r\r\n"),
    "tabs": format_csv(sep="\t"),
    "semicolons": format_csv(sep=";"),
    "pipes": format_csv(sep="|"),
    "decimal commas": format_csv(COMMA_ROWS, sep=";"),
    "quoted decimal commas": format_csv([[f'"{cell}"' for cell in row] for row in COMMA_ROWS]),
    "space before quote": format_csv([[f'"{cell}"' for cell in row] for row in ROWS], sep=", "),
    "thousands": format_csv().replace("1200", '"1,200"').replace("45000", '"45,000"'),
    "european thousands": format_csv(COMMA_ROWS, sep=";").replace("1200", "1.200").replace("45000", "45.000"),
    "european thousands and tabs": format_csv(COMMA_ROWS, sep="\t").replace("1200", "1.200"),
    "currency": format_csv(COMMA_ROWS, sep=";").replace("1200", "1\u202f200\u00a0€"),
    "title": "Survey of things\n\n" + format_csv(),
    "padded title": "Survey of things,,,\n,,,\n" + format_csv(),
    "wide title": "Exported,by,Ann,\n" + format_csv(),
    "comment": "# made by a, b, c, d, e\n" + format_csv(),
    "excel separator line": "sep=;\n" + format_csv(sep=";"),
    "empty rows": format_csv(end="\n\n") + ",,,\n  \n",
    "spaces": format_csv(sep=" , "),
    "trailing delimiter": format_csv([[*row, ""] for row in ROWS]),
    "missing words": format_csv().replace("\n,", "\nN/A,"),
    "accounting minus": format_csv().replace("-2.25", "(2.25)", 2).replace("-2.25", "2.25-"),
    "mixed line endings": format_csv().replace("\n", "\r\n", 3),
    "no final newline": format_csv().rstrip(),
    "concatenated files": format_csv(ROWS[:6]) + format_csv(ROWS[6:]),
    "total": format_csv() + "-3,184812,,Total\n",
    "total in the first column": format_csv() + "\nGrand total,184812,,\n",
    "subtotals": format_csv([["1", "2", "", "Total"], *ROWS[:6], ["1", "2", "", "North Total"], *ROWS[6:]]),
    "total without a known word": format_csv() + "-3,184812,Yhteensä,\n",
}


@pytest.mark.parametrize("content", DIALECTS.values(), ids=DIALECTS)
def test_dialect_gives_the_reference_table(tmp_path, content):
    assert_reference_table(write_and_read(tmp_path / "data [1].csv", content))


def test_compression_and_unusual_file_names(tmp_path):
    content = format_csv().encode()
    assert_reference_table(write_and_read(tmp_path / "DATA.CSV.GZ", gzip.compress(content)))
    assert_reference_table(write_and_read(tmp_path / "data.csv.bz2", bz2.compress(content)))
    if os.name == "posix" and os.uname().sysname == "Linux":
        assert_reference_table(write_and_read(tmp_path / os.fsdecode(b"caf\xe9.csv"), content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(tmp_path, encoding):
    content = format_csv().replace("red", "röd").encode(encoding)
    with pytest.raises(ValueError, match="not UTF-8 text.*--encoding"):
        write_and_read(tmp_path / "data.csv", content)
    assert read_path(tmp_path / "data.csv", encoding=encoding).X.loc[1, "colour"] == "röd"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,label\n", "no rows"),
        ("a,b,label\n,,\n", "no rows"),
        (format_csv() + "1,2,red,x,surplus\n1,2,red,x\n", "line 14 has 5 fields, and the header has 4"),
        (format_csv() + "1,2\n", "line 14 has 2 fields"),
        (format_csv() + '1,2,red,"x\n' + format_csv(), "on line 14 is not closed"),
        (format_csv() + '1,2,red,"x\n', "on line 14 is not closed"),
        (format_csv() + '1,2,"red,x\n1,2,red,x\n1,2,red",x\n', "on line 14 is not closed"),
        ('text,label\n"one,a\ntwo,b\n"three,a\n', "on line 2 is not closed"),
        ("5.1,3.5,1.4,x\n4.9,3,1.4,y\n", "must name the columns"),
        (format_csv(header=["0.5", "7", "red", "NA"]), "must name the columns"),
        ("y,n,left\nn,n,right\ny,y,left\n", "must name the columns"),
        (format_csv(header=["a", "b", "a", "label"]), "'a' is used twice"),
        ("a;label\n1,200;x\n3,400;y\n", "'1,200' may separate decimals or thousands"),
        ("class,label\n1,2\n3,4\n", "choose it with --target"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_invalid_or_ambiguous_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"cannot read .*{message}"):
        write_and_read(tmp_path / "data.csv", content)


@pytest.mark.parametrize("header", ["2010,2015,2023,label", "0,1,2,3", "a,100,b,label"])
def test_numbers_can_be_column_names(tmp_path, header):
    assert len(write_and_read(tmp_path / "data.csv", header + "\n1.5,2,3,x\n4,5,6,y" * 5).X) == 10


def test_commas_inside_cells_do_not_decide_the_delimiter(tmp_path):
    lists = write_and_read(tmp_path / "data.csv", "x;tags;label\n" + "0.5;a,b,c,d;yes\n" * 30)
    assert lists.X.loc[30].to_dict() == {"x": 0.5, "tags": "a,b,c,d"}
    numbers = write_and_read(tmp_path / "data.csv", "a (cm);b (cm)\n" + "5,1;3,5\n" * 30, labelled=False)
    assert numbers.X.loc[30].tolist() == [5.1, 3.5]


def test_tsv_keeps_every_row_with_quotes_in_its_text(tmp_path):
    texts = ['"open', "plain", 'close"', '5" disk', '"again', "plain", '"last']
    for template in ("{}\tx\n", "x\t{}\n"):
        content = template.format("text") + "".join(map(template.format, texts))
        content = content.replace("x\t", "label\t", 1) if template[0] == "x" else content.replace("\tx", "\tlabel", 1)
        assert write_and_read(tmp_path / "data.tsv", content).X["text"].tolist() == texts


@pytest.mark.parametrize("delimiter", ",\t")
def test_long_and_multi_line_cells(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 500)
    texts = [f'line, "one"\n\nline {index}' for index in range(300)] + ["x" * 200_000]
    pd.DataFrame({"text": texts, "label": "a"}).to_csv(tmp_path / "data.csv", sep=delimiter, index=False)
    assert read_path(tmp_path / "data.csv").X["text"].tolist() == texts


def test_chunks_keep_the_row_extract_numbers_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 1000)
    rows = [[""] if number == 700 else ["", ""] if number == 900 else [str(number), "x"] for number in range(1, 2001)]
    (tmp_path / "data.csv").write_text(format_csv(rows, ["a", "label"]))
    chunks = list(Source(str(tmp_path / "data.csv")).read_chunks())
    values = pd.concat(chunk.X["a"] for chunk in chunks)
    assert len(chunks) > 10 and len(values) == 1998 and (values == values.index).all()
    skipped_rows = {row: reason for chunk in chunks for row, reason in chunk.skipped_rows.items()}
    assert skipped_rows == {700: "blank line", 900: "empty row"} == read_path(tmp_path / "data.csv").skipped_rows
