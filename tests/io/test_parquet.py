"""Parquet files and directories."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from io_helpers import read_path

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "outcome": ["a", "b", "a"]})


@pytest.mark.parametrize("index_name", [None, "customer"])
def test_pandas_index_is_not_the_target(tmp_path, index_name):
    FRAME.set_axis(pd.Index([7, 3, 9], name=index_name)).to_parquet(tmp_path / "data.parquet")
    dataset = read_path(tmp_path / "data.parquet", id_column=index_name)
    assert list(dataset.X) == ["x"] and dataset.y.tolist() == ["a", "b", "a"]


def test_integers_with_missing_values_stay_integers(tmp_path):
    pd.DataFrame({"a": [1.5, 2], "label": pd.array([2**60 + 1, None])}).to_parquet(tmp_path / "data.parquet")
    assert read_path(tmp_path / "data.parquet").y.tolist() == [2**60 + 1, pd.NA]


@pytest.mark.parametrize("end", [datetime.date(9999, 12, 31), datetime.datetime(9999, 12, 31)])
def test_far_future_dates_keep_their_value(tmp_path, end):
    table = pa.table({"end": [end], "label": ["a"]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert str(read_path(tmp_path / "a.parquet").X.loc[1, "end"]).startswith("9999-12-31")


def test_list_column_is_named_unless_ignored(tmp_path):
    FRAME.assign(tags=[[1], [2, 3], []], label=1).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(ValueError, match="column 'tags' has the type list.*--ignore"):
        read_path(tmp_path / "data.parquet")
    assert list(read_path(tmp_path / "data.parquet", ignored=("tags",)).X) == ["x", "outcome"]


def test_directory_is_read_in_natural_order(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for index in range(12):
        FRAME.assign(x=index if index else 0.5).to_parquet(tmp_path / f"part-{index}.parquet")
    assert read_path(tmp_path).X["x"].tolist()[::3] == [0.5, *range(1, 12)]


def test_partition_column_is_read_but_is_no_default_target(tmp_path):
    FRAME.to_parquet(tmp_path / "data", partition_cols=["outcome"])
    with pytest.raises(ValueError, match="choose the target with --target"):
        read_path(tmp_path / "data")
    dataset = read_path(tmp_path / "data", target="outcome")
    assert dict(zip(dataset.X["x"], dataset.y, strict=True)) == {0.5: "a", 1.5: "b", 2.5: "a"}


def test_text_without_a_string_annotation_is_decoded(tmp_path):
    columns = {"city": ["Köln".encode(), b"Oslo"], "digest": [b"\xff", b"\xfe"], "label": [b"a", b"b"]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    dataset = read_path(tmp_path / "data.parquet")
    assert dataset.X["city"].tolist() == ["Köln", "Oslo"] and dataset.y.tolist() == ["a", "b"]
