"""What a column is taken for, and how its cells are parsed."""

import numpy as np
import pandas as pd
import pytest

from deepjury.io.options import FORMAT_ATTRIBUTE, TableFormat
from deepjury.preprocessing.inputs import as_data
from deepjury.preprocessing.schema import infer_schema

RANKS = np.random.default_rng(0).permutation(300)
NOISE = np.random.default_rng(1).integers(2, size=300)
SORTED_LABELS = np.arange(300) // 150


def infer_kind(values, labels=None, name="x", index=None):
    frame = pd.DataFrame({name: values, "other": np.linspace(0, 1, len(values))}, index)
    return infer_schema(frame, labels=labels).columns[0].kind


def parse_column(training_values, values=None, date_format=None):
    """Return the first number of each of `values`, under the schema of `training_values`."""
    frame = pd.DataFrame({"x": training_values})
    if date_format:
        frame.attrs[FORMAT_ATTRIBUTE] = TableFormat(date_format=date_format)
    return infer_schema(frame).parse_rows(frame if values is None else pd.DataFrame({"x": values})).numbers[:, 0]


def count_days(dates):
    return (np.array(dates, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


@pytest.mark.parametrize("name", ["Air Quality Index", "rank", "customer_id"])
def test_distinct_integers_are_used_only_if_they_predict_the_labels(name):
    assert infer_kind(RANKS, RANKS // 150, name) == infer_kind(RANKS, RANKS // 100 % 2, name) == "number"
    assert infer_kind(RANKS, NOISE, name) == "identifier"


@pytest.mark.parametrize(
    "conditioning_values",
    [
        NOISE,
        NOISE + np.random.default_rng(2).random(300),
        np.where(NOISE, "north", "south"),
        np.where(NOISE, "2020-01-31", "2024-01-31"),
        np.where(NOISE, np.nan, 1.5),
        np.argsort(np.argsort(NOISE + np.random.default_rng(2).random(300))),
    ],
)
def test_distinct_integers_are_used_if_they_predict_the_labels_with_another_column(conditioning_values):
    unrelated = np.random.default_rng(3).permutation(300)
    frame = pd.DataFrame({"rank": RANKS, "customer_id": unrelated, "conditioning_values": conditioning_values})
    columns = infer_schema(frame, labels=(RANKS // 150) ^ NOISE).columns
    assert [column.is_used for column in columns] == [True, False, True]


def test_interaction_keeps_a_rank_column_of_an_array_but_no_row_number():
    assert infer_schema(np.column_stack([RANKS, NOISE]), labels=(RANKS // 150) ^ NOISE).columns[0].is_used
    assert not infer_schema(np.column_stack([np.arange(300), NOISE]), labels=SORTED_LABELS ^ NOISE).columns[0].is_used


def test_rank_column_of_an_array_is_used():
    X = np.column_stack([RANKS, NOISE])
    assert infer_schema(X, labels=RANKS // 150).columns[0].kind == "number"


def test_sorting_by_a_measurement_does_not_make_it_an_identifier():
    values = np.sort(np.random.default_rng(0).choice(500, 300, replace=False))
    assert infer_kind(values, SORTED_LABELS, "Air Quality Index") == "number"


def test_row_number_of_a_file_sorted_by_label_is_not_used():
    assert infer_kind(np.arange(300), SORTED_LABELS) == "identifier"
    assert infer_kind(np.arange(300) * 3, SORTED_LABELS, "order_id") == "identifier"
    assert infer_kind(RANKS, RANKS // 150, "Id") == "identifier"
    assert infer_kind(RANKS + 1, RANKS // 150, "sample", index=RANKS) == "identifier"


def test_text_that_occurs_twice_is_used_only_if_it_predicts_the_labels():
    codes = [f"c{rank // 2}" for rank in RANKS]
    assert (infer_kind(codes, RANKS // 2 % 2), infer_kind(codes, NOISE)) == ("category", "identifier")


def test_frame_parses_formatted_numbers_and_keeps_the_decimal_mark():
    training_values = ["1.234,5", "0,25", "NA"]
    np.testing.assert_array_equal(parse_column(training_values), [1234.5, 0.25, np.nan])
    assert parse_column(training_values, ["8.500"]) == 8500
    assert parse_column(training_values, np.array([1.234], object)) == 1.234
    with pytest.raises(ValueError, match="row 1 has 'many'"):
        parse_column(training_values, ["1,5", "many"])


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y"),
        *("%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M:%S UTC", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_date_formats_are_inferred(date_format):
    dates = pd.date_range("2024-01-01", periods=60)
    np.testing.assert_array_equal(parse_column(dates.strftime(date_format)), count_days(dates))


@pytest.mark.parametrize("date_format", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_months_are_dates(date_format):
    months = pd.date_range("2021-03-01", periods=30, freq="MS")
    np.testing.assert_array_equal(parse_column(months.strftime(date_format)), count_days(months))


@pytest.mark.parametrize(
    ("values", "date_format", "expected"),
    [
        (["01/02/2024", "03/04/2024"], "%d/%m/%Y", ["2024-02-01", "2024-04-03"]),
        (["25/03/55", "13/01/04"], "%d/%m/%y", ["1955-03-25", "2004-01-13"]),
        (["2021-03-01 10 Uhr", "2021-03-02 11 Uhr"], "%Y-%m-%d %H Uhr", ["2021-03-01T10", "2021-03-02T11"]),
    ],
)
def test_ambiguous_dates_need_the_format_once(values, date_format, expected):
    with pytest.raises(ValueError, match="--date-format"):
        parse_column(values)
    np.testing.assert_allclose(parse_column(values, values, date_format), count_days(expected))


@pytest.mark.parametrize("template", ["{}.5 kg", "{},5°C", "EUR {}.5"])
def test_numbers_with_one_unit_are_numbers(template):
    values = [template.format(index) for index in range(30)]
    np.testing.assert_array_equal(parse_column(values), np.arange(30) + 0.5)
    with pytest.raises(ValueError, match="row 0 has '3 lb'"):
        parse_column(values, ["3 lb"])


def test_integers_are_dates_in_a_given_format():
    assert parse_column([20240201, 20240403], [20240201], "%Y%m%d") == count_days(["2024-02-01"])


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2 parses dates only up to the year 2262")
def test_far_future_dates_keep_their_value():
    dates = ["2024-01-01", "9999-12-31"]
    for values in (dates, np.array(dates, "datetime64[ms]"), np.array(dates, "datetime64[D]").astype(object)):
        np.testing.assert_array_equal(parse_column(values), count_days(dates))


def test_later_dates_may_use_any_unambiguous_format():
    training_values = pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y")
    days = parse_column(training_values, ["02/01/2024", "2024-01-02", "2 Jan 2024"])
    assert (days == count_days(["2024-01-02"])).all()
    with pytest.raises(ValueError, match="'x' holds dates, but row 1 has '01/30/2024'.*--date-format"):
        parse_column(training_values, ["02/01/2024", "01/30/2024"])


def test_durations_and_times_of_day_are_seconds():
    durations = pd.to_timedelta(np.arange(20) * 67, "min")
    clock = pd.Timestamp(0) + durations
    for values in (
        durations,
        durations.astype(str),
        *map(clock.strftime, ["%H:%M:%S", "%H:%M", "%I:%M %p", "%Hh %Mm"]),
    ):
        np.testing.assert_array_equal(parse_column(values), durations.total_seconds())


@pytest.mark.parametrize("template", ["20{0:02}-{1:02}", "123-45-67{0:02}", "1.{0}.3"])
def test_seasons_codes_and_versions_are_not_dates(template):
    assert infer_kind([template.format(index, index + 1) for index in range(20)] * 5) == "category"


def test_column_that_is_empty_in_a_whole_input_is_named():
    frame = pd.DataFrame({"x": RANKS / 7, "city": np.array(["Oslo", "Köln"])[NOISE], "rare": [1.5] + [None] * 299})
    schema = infer_schema(frame)
    for name in ("x", "city"):
        with pytest.raises(ValueError, match=f"column '{name}' had values in training, and is empty"):
            schema.parse_rows(frame.assign(**{name: None}))
        assert len(schema.parse_rows(frame[:3].assign(**{name: None}))) == 3
    assert len(schema.parse_rows(frame[1:])) == 299
    X = np.column_stack([RANKS / 7, NOISE])
    with pytest.raises(ValueError, match="column '1' had values"):
        infer_schema(X).parse_rows(X * [1, np.nan])


def test_columns_match_by_name_in_any_case_and_arrays_match_by_position():
    frame = pd.DataFrame({1: ["a", "b"], 0: ["c", "a"]})
    schema = infer_schema(as_data(frame))
    for X in (frame.to_numpy(), frame[[0, 1]]):
        assert schema.parse_rows(X).codes.tolist() == [[0, 1], [1, 0]]
    schema = infer_schema(pd.DataFrame({"Size": [1.5, 2.5]}))
    assert schema.parse_rows(pd.DataFrame([[7, 8, 9]], columns=["note", "SIZE", "note"])).numbers == [[8]]
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'Size'"):
        schema.parse_rows(pd.DataFrame({"size": [1], "SIZE": [2]}))
