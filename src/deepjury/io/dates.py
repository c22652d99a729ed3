"""Dates and durations in text cells."""

import datetime
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from deepjury.io.cells import check_parsed, convert_to_numbers, convert_to_text, find_missing_words

ISO_FORMAT = "ISO8601"
#: The first year of the 100 that a two-digit year can mean: in `strptime`, and in a newly inferred format.
POSIX_FIRST_YEAR, DEFAULT_FIRST_YEAR = 1969, 1940

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
#: Formats under which a date has the same value as under any other format that accepts it.
_UNAMBIGUOUS_FORMATS = (
    ISO_FORMAT,
    *(date + time for date in ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y") for time in _TIMES),
    *("%b %Y", "%B %Y", "%b-%Y", "%m/%Y"),
)
_FORMATS = (
    *_UNAMBIGUOUS_FORMATS,
    *(
        f"{first}{separator}{second}{separator}{year}{time}"
        for separator in "/.-"
        for first, second in (("%d", "%m"), ("%m", "%d"))
        for year in ("%Y", "%y")
        for time in _TIMES
    ),
    "%d-%b-%y",
)
_DAY_PATTERN = r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
_MONTH_PATTERN = r"(?:19|20)\d\d[-/]\d\d|(?:\d\d?/|[A-Za-z]{3,9}[- ])(?:19|20)\d\d"
# pandas 2.2 anchors only the first and last of several alternatives, unless they are in a group.
_DATE_PATTERN = rf"(?:(?:[A-Za-z]{{3,9}},? )?({_DAY_PATTERN})(?:,?[ T]\d.*)?|{_MONTH_PATTERN})"
_CLOCK_PATTERN = r"-?(?:\d+ days?,? ?\+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_UNITS_PATTERN = r"(?:\d+(?:\.\d+)? ?(?:days?|d|hours?|hr|h|minutes?|min|m|seconds?|sec|s|ms) ?)+"
_DURATION_PATTERN = rf"(?:{_CLOCK_PATTERN}|{_UNITS_PATTERN}|P(?:\d+D)?T(?:[\d.]+[HMS])+|P\d+D)"
_SAMPLE_SIZE = 50


def convert_to_days(
    column: pd.Series, date_format: str, first_year: int = POSIX_FIRST_YEAR
) -> tuple[np.ndarray, np.ndarray]:
    """Return days since 1970, NaN where there is no date, and a mask of the unparsable cells."""
    is_unparsable = np.zeros(len(column), bool)
    if column.dtype.kind == "M":
        dates = pd.to_datetime(column, utc=True)
    else:
        text = convert_to_text(column)
        if "%Z" not in date_format and not date_format.endswith(("UTC", "GMT")):
            text = text.str.replace(r" ?(?:UTC|GMT)$", "", regex=True)
        dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        is_unparsable = dates.isna().to_numpy() & ~find_missing_words(text)
        if "%y" in date_format:
            dates = dates.mask(dates.dt.year >= first_year + 100, dates - pd.DateOffset(years=100))
    microseconds = dates.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return microseconds / np.timedelta64(1, "s") / 86400, is_unparsable


def parse_dates(name: str, cells: pd.Series, date_format: str, first_year: int) -> np.ndarray:
    """Return days since 1970. A cell that does not match `date_format` must be in an unambiguous format."""
    days, is_unparsable = convert_to_days(cells, date_format, first_year)
    for fallback_format in _UNAMBIGUOUS_FORMATS:
        if not is_unparsable.any():
            break
        indices = np.flatnonzero(is_unparsable)
        days[indices], is_unparsable[indices] = convert_to_days(cells.iloc[indices], fallback_format)
    fix = f", give a --date-format other than {date_format}, or train on the column as categorical"
    check_parsed(name, "dates", cells, is_unparsable, fix)
    return days


def infer_date_format(name: str, values: pd.Series, given_format: str | None = None) -> tuple[str, int] | None:
    """Return the format and first year that parse the distinct, non-missing text `values`.

    Return None if they are not dates. Raise an error if they are dates that no single format settles.
    """
    sample = values.iloc[:: 1 + len(values) // _SAMPLE_SIZE]

    def matches_sample(date_format: str, text: pd.Series = sample) -> bool:
        return bool(convert_to_days(text, date_format)[1].mean() < 0.5)

    if given_format and matches_sample(given_format):
        is_historic = "%y" in given_format and _find_ambiguous_years(values, given_format).any()
        return given_format, datetime.date.today().year - 99 if is_historic else DEFAULT_FIRST_YEAR
    if not sample.str.fullmatch(_DATE_PATTERN).mean() > 0.8:
        return None
    candidates = [f for f in _FORMATS if matches_sample(f)]
    candidates = candidates or [f for f in _infer_formats(sample.iloc[0]) if matches_sample(f)]
    if not candidates:
        day_parts = sample.str.extract(f"^{_DATE_PATTERN}$")[0].dropna()
        if len(day_parts) and any(matches_sample(f, day_parts) for f in _FORMATS):
            raise ValueError(
                f"column {name!r} holds dates such as {sample.iloc[0]!r} in an unknown format; give it with "
                "--date-format, or convert the column with pandas.to_datetime"
            )
        return None
    if values.str.fullmatch(r"\d{4}[-/]\d\d").all() and convert_to_days(values, ISO_FORMAT)[1].any():
        return None  # periods such as the season 2019-20
    return _select_format(name, values, candidates), DEFAULT_FIRST_YEAR


def _select_format(name: str, values: pd.Series, candidates: list[str]) -> str:
    interpretations = {f: convert_to_days(values, f) for f in candidates}
    error_counts = {f: int(interpretations[f][1].sum()) for f in candidates}
    best_format, *tied_formats = (f for f in candidates if error_counts[f] == min(error_counts.values()))
    days, is_unparsable = interpretations[best_format]
    fix = "give the format with --date-format, or convert the column with pandas.to_datetime"
    for other_format in tied_formats if best_format != ISO_FORMAT else ():
        if (differs := ~is_unparsable & (interpretations[other_format][0] != days)).any():
            raise ValueError(
                f"column {name!r} is ambiguous: {values[differs].iloc[0]!r} may be {best_format} or "
                f"{other_format}; {fix}"
            )
    if "%y" in best_format and (is_ambiguous := _find_ambiguous_years(values, best_format)).any():
        raise ValueError(
            f"column {name!r} is ambiguous: the century of {values[is_ambiguous].iloc[0]!r} is unknown; "
            f"write four-digit years, or give --date-format '{best_format}' if no date is in the future"
        )
    return best_format


def _find_ambiguous_years(values: pd.Series, date_format: str) -> np.ndarray:
    """Return a mask of the two-digit years from 40 to 68, which `strptime` places far in the future."""
    return convert_to_days(values, date_format)[0] > (DEFAULT_FIRST_YEAR + 100 - 1970) * 365.25


def _infer_formats(value: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns if it must override `dayfirst`
        inferred_formats = [guess_datetime_format(value, dayfirst=dayfirst) for dayfirst in (False, True)]
    return [
        date_format
        for date_format in dict.fromkeys(inferred_formats)
        if date_format and not re.match("%Y.%d", date_format)
    ]


def is_duration_text(values: pd.Series) -> bool:
    """Return whether all `values` are durations or times of day, such as 1:30:00, 2 days or 9:15 PM."""
    return all(sample.str.fullmatch(_DURATION_PATTERN).all() for sample in (values[:_SAMPLE_SIZE], values))


def convert_to_seconds(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return durations in seconds, NaN where there is none, and a mask of the unparsable cells."""
    if column.dtype.kind in "miuf":
        return convert_to_numbers(column)
    codes, values = pd.factorize(convert_to_text(column))
    text = pd.Series(values)
    meridiem = text.str.extract(r"(?i)\d ?([ap]m)$")[0].str.lower()
    clock = text.str.replace(r"(?i) ?[ap]m$", "", regex=True).str.replace(r"(\d ?)d\b", r"\1D", regex=True)
    clock = clock.str.replace(r"^([^:]*:\d\d)$", r"\1:00", regex=True)
    durations = pd.to_timedelta(clock.where(text.str.fullmatch(_DURATION_PATTERN)), errors="coerce")
    seconds = durations.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    seconds = np.where(meridiem.notna(), seconds % 43200 + 43200 * (meridiem == "pm"), seconds)
    return seconds[codes], (np.isnan(seconds) & ~find_missing_words(text))[codes]
