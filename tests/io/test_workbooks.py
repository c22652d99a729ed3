"""Workbooks are read as a spreadsheet program displays them."""

import zipfile

import openpyxl
import pytest
from io_helpers import read_path, write_and_read

ROWS = [["x", "label"], *([index + 0.125, "ab"[index % 2]] for index in range(30))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.xlsx"


def create_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def rewrite_xml(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


def test_hidden_sheets_rows_and_columns_are_skipped(path):
    workbook = create_workbook(old=[["y", "label"], [1, "z"]], data=[["x", "y", "helper"], *ROWS[1:]])
    workbook.active = 1
    workbook["old"].sheet_state = "hidden"
    workbook["data"].row_dimensions[3].hidden = workbook["data"].column_dimensions["C"].hidden = True
    workbook.save(path)
    dataset = read_path(path)
    assert dataset.X["x"].tolist()[:2] == [0.125, 2.125] and dataset.y.name == "y"
    assert dataset.skipped_rows == {2: "hidden row"} and "hidden columns are skipped: helper" in dataset.notes


@pytest.mark.parametrize("cover", [[], [["Read me"]], [["column", "meaning"], ["x", "a size"]]])
def test_data_on_a_second_sheet_needs_the_option(path, cover):
    create_workbook(about=cover, data=ROWS).save(path)
    with pytest.raises(ValueError, match="--sheet: 'data'"):
        read_path(path)
    assert len(read_path(path, sheet="Data").X) == len(read_path(path, sheet="2").X) == 30
    with pytest.raises(ValueError, match="no sheet 'other'.*'about', 'data'"):
        read_path(path, sheet="other")


def test_merged_cells_apply_to_every_row(path):
    rows = [["Survey"], ["x", "label"], *([index, {0: "a", 10: "b"}.get(index)] for index in range(20))]
    workbook = create_workbook(data=rows)
    for cell_range in ("A1:B1", "B3:B12", "B13:B22"):
        workbook["data"].merge_cells(cell_range)
    workbook.save(path)
    assert read_path(path).y.tolist() == ["a"] * 10 + ["b"] * 10


def test_formulas_need_a_stored_result(path):
    create_workbook(data=[["x", "y", "label"], ["=1+1", 1, "a"], ["=1+1", 2, "b"]]).save(path)
    message = "'x' has a formula without a stored result in A2"
    with pytest.raises(ValueError, match=message):
        read_path(path)
    assert list(read_path(path, ignored=("x",)).X) == ["y"]
    rewrite_xml(path, b"</f><v />", b"</f><v>0</v>")  # the placeholder of XlsxWriter
    with pytest.raises(ValueError, match=message):
        read_path(path)
    rewrite_xml(path, b"</f><v>0</v>", b"</f><v>2</v>")
    assert read_path(path).X["x"].tolist() == [2, 2]
    rewrite_xml(path, b'"A3"><f>1+1</f><v>2</v>', b'"A3" t="str"><f>""</f><v></v>')
    assert read_path(path).X["x"].isna().tolist() == [False, True]


def test_numeric_cells_do_not_follow_the_decimal_mark_of_text_cells(path):
    create_workbook(data=[["x", "y", "label"], [1.234, "2,5", "a"], [5.678, "1.000", "b"]]).save(path)
    assert read_path(path).X.to_numpy().tolist() == [[1.234, 2.5], [5.678, 1000]]


def test_percentages_are_read_as_displayed(path):
    workbook = create_workbook(data=[["x", "label"], [0.07, "a"], [-0.245, "a"], [3, "a"], [4, "a"]])
    for row, number_format in enumerate(["0%", "0.0%", '0"%"', r"0\%"], 2):
        workbook["data"].cell(row, 1).number_format = number_format
    workbook.save(path)
    text = write_and_read(path.with_suffix(".csv"), "x,label\n7%,a\n-24.5%,a\n3%,a\n4%,a\n")
    assert read_path(path).X["x"].tolist() == text.X["x"].tolist() == [7, -24.5, 3, 4]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"</sheetData>", b"", "damaged"),
        (
            b"http://schemas.openxmlformats.org/officeDocument/2006/relationships",
            b"http://purl.oclc.org/ooxml/officeDocument/relationships",
            "Strict Open XML",
        ),
    ],
)
def test_unreadable_workbook_is_named(path, old, new, message):
    create_workbook(data=ROWS).save(path)
    rewrite_xml(path, old, new)
    with pytest.raises(ValueError, match=f"data.xlsx.*{message}"):
        read_path(path)
