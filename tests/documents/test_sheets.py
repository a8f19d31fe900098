"""xlsx and ods."""

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904

MOMENT = datetime.datetime(2024, 3, 5, 14, 7, 9)
SHOWN = [
    (0.1 + 0.2, "General", "0.3"),
    (123456789012, "General", "123456789012"),
    (0.00001, "General", "0.00001"),
    (0.125, "0%", "13%"),
    (0.0725, "0.00%", "7.25%"),
    (2.675, "0.00", "2.68"),
    (-0.001, "0.00", "0.00"),
    (999.5, "#,##0", "1,000"),
    (0.5, "#.0#", ".5"),
    (-1234.5, '"$"#,##0.00', "-$1,234.50"),
    (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
    (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
    (1234567, '0.0,,"M"', "1.2M"),
    (1500, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "1.5K"),
    (-5, '[>=1000]0.0,"K";0', "-5"),
    (123456, '0!.0,"万"', "12.3万"),
    (501, "00000", "00501"),
    (5551234567, "(000) 000-0000", "(555) 123-4567"),
    (12345, "0.00E+00", "1.23E+04"),
    (0.00099999, "0.0E+00", "1.0E-03"),
    (12345, "##0.0E+0", "12.3E+3"),
    (1.75, "# ?/?", "1 3/4"),
    (0.3, "?/16", "5/16"),
    (12, '0 "days"', "12 days"),
    (-700, "#,##0.00;[Red]#,##0.00", "-700.00"),
    (-700, '0;0" CR"', "700 CR"),
    (1234.5, "#,##0.00 EUR", "1,234.50 EUR"),
    (1234.5, "USD #,##0.00", "USD 1,234.50"),
    (12, "@", "12"),
    (True, "General", "TRUE"),
    (MOMENT, "mm-dd-yy", "2024-03-05"),  # The built-in date, which follows the reader's region.
    (MOMENT, "dd/mm/yyyy hh:mm:ss", "05/03/2024 14:07:09"),
    (MOMENT, "DD.MM.YY", "05.03.24"),
    (MOMENT, "[$-409]dddd, mmmm d, yyyy;@", "Tuesday, March 5, 2024"),
    (MOMENT, "d-mmm h:mm AM/PM", "5-Mar 2:07 PM"),
    (MOMENT, 'yyyy"年"m"月"d"日" aaaa', "2024年3月5日 星期二"),
    (1.5, "[h]:mm", "36:00"),
    (61.25 / 86400, "mm:ss.00", "01:01.25"),
]


def extract(longreach, tmp_path, book):
    book.save(tmp_path / "a.xlsx")
    return longreach.run("extract", tmp_path / "a.xlsx")


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def lines(text):
    return [line for line in text.splitlines() if line and not line.startswith(("|---", "# Sheet"))]


def place(document, words):
    """The page and the line that a source would give."""
    text = document["text"].encode()
    byte = text.index(words.encode())
    mark = [mark for mark in document["landmarks"] if mark["byte"] <= byte][-1]
    return mark["page"], mark["line"] + text.count(b"\n", mark["byte"], byte)


@pytest.mark.parametrize("from_1904", [False, True])
def test_values_read_as_they_are_shown(longreach, tmp_path, from_1904):
    book = workbook(*[[value] for value, _, _ in SHOWN])
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for cell, (_, code, _) in zip(book.active["A"], SHOWN, strict=True):
        cell.number_format = code
    assert lines(extract(longreach, tmp_path, book).stdout) == [shown for _, _, shown in SHOWN]


def test_built_in_chinese_dates_and_early_ones(longreach, tmp_path):
    book = workbook([45356], [45356], [45356.6], [59], [61])
    for cell, number in zip(book.active["A"], [31, 58, 32, 14, 14], strict=True):
        cell.number_format = "0"
        cell._style.numFmtId = number
    shown = ["2024年3月5日", "3月5日", "14时24分", "1900-02-28", "1900-03-01"]
    assert lines(extract(longreach, tmp_path, book).stdout) == shown


def test_titles_tables_and_notes(longreach, tmp_path):
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    book = workbook(
        ["Fleet report"],
        ["Owner:", "Ann"],
        ["Region", "Depot", "Debit", "Credit"],
        ["North", "Oslo", None, 700],
        [None, "Bergen", 700],
        [],
        ["South", "Rome", 1, 2],
        [],
        ["Wear"],
        ["Part", 2023, 2024],
        ["Belt", power, 5],
        [],
        ["Source: the depots"],
    )
    book.active.merge_cells("A4:A5")
    assert lines(extract(longreach, tmp_path, book).stdout) == [
        "Fleet report",
        "Owner: Ann",
        "| Region | Depot | Debit | Credit |",
        "| North | Oslo |  | 700 |",
        "| North | Bergen | 700 |  |",
        "| South | Rome | 1 | 2 |",
        "Wear",
        "| Part | 2023 | 2024 |",
        "| Belt | 10^6 | 5 |",
        "Source: the depots",
    ]


def test_a_header_of_two_rows(longreach, tmp_path):
    book = workbook(["Depot", 2024], [None, "H1", "H2"], ["Oslo", 1, 2])
    book.active.merge_cells("B1:C1")
    text = extract(longreach, tmp_path, book).stdout
    assert lines(text) == ["| Depot | 2024 H1 | 2024 H2 |", "| Oslo | 1 | 2 |"]


@pytest.mark.parametrize(
    ("names", "header"),
    [
        (["H1", "H2", "H1", "H2"], ["| Depot | Plan H1 | Plan H2 | Fact H1 | Fact H2 |"]),
        (["A", "B", "C", "D"], ["Plan Fact", "| Depot | A | B | C | D |"]),
    ],
)
def test_groups_above_a_header_need_not_be_merged(longreach, tmp_path, names, header):
    book = workbook([None, "Plan", None, "Fact"], ["Depot", *names], ["Oslo", 1, 2, 3, 4])
    assert lines(extract(longreach, tmp_path, book).stdout) == [*header, "| Oslo | 1 | 2 | 3 | 4 |"]


def test_a_source_gives_the_sheet_and_the_row(longreach, tmp_path):
    book = workbook(["secret"])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("Depots")
    for name, value in {
        "B7": "City",
        "XFD7": "Vans",
        "B8": "Oslo",
        "XFD8": 4,
        "B1048576": "Rome",
        "XFD1048576": 2,
    }.items():
        sheet[name] = value
    result = extract(longreach, tmp_path, book)
    assert lines(result.stdout) == ["# Depots", "| City | Vans |", "| Oslo | 4 |", "| Rome | 2 |"]
    assert "1 hidden sheet" in result.stderr
    [document] = longreach.json("extract", tmp_path / "a.xlsx")
    assert [place(document, words) for words in ("City", "Oslo", "Rome")] == [(2, 7), (2, 8), (2, 1048576)]


def test_scattered_cells_do_not_fill_a_grid(longreach, tmp_path):
    book = workbook()
    for i in range(1, 1001):
        book.active.cell(i, 2 * i, i)
        book.active.cell(i, 1, "row")
    assert len(extract(longreach, tmp_path, book).stdout) < 30_000


def test_a_formula_without_a_value_says_so(longreach, tmp_path):
    result = extract(longreach, tmp_path, workbook(["Item", "Cost"], ["Sum", "=1+2"]))
    assert "| Sum | [not calculated: =1+2] |" in result.stdout
    assert "1 formula with no saved value" in result.stderr


@pytest.mark.parametrize(
    ("value", "stale", "shown"), [(3, True, "3"), (0, False, "0"), (0, True, "[not calculated: =A9]")]
)
def test_a_formula_gives_its_saved_value_unless_that_only_stands_in(longreach, tmp_path, value, stale, shown):
    book = workbook(["Item", "Cost"], ["Sum", "=A9"])
    book.calculation.fullCalcOnLoad = stale
    book.save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f>", b"</f><v>%d</v>" % value))
    assert f"| Sum | {shown} |" in longreach.run("extract", tmp_path / "b.xlsx").stdout


def test_a_struck_cell_is_marked(longreach, tmp_path):
    book = workbook(["Item", "Cost"], ["Oil", 5])
    book.active["A2"].font = Font(strike=True)
    book.active["B2"].font = Font(strike=False, bold=True)
    assert "| ~~Oil~~ | 5 |" in extract(longreach, tmp_path, book).stdout


SIDE_BY_SIDE = {
    "one heading": (
        [["Town", "Vans", None, "Town", "Boats"], ["Ely", 1, None, "Rye", 2]],
        ["| Town | Vans |", "| Ely | 1 |", "| Town | Boats |", "| Rye | 2 |"],
    ),
    "titles": (
        [
            ["Fleet", None, None, "Staff"],
            ["Town", "Vans", None, "Name", "Age"],
            ["Ely", 1, None, "Bo", 40],
            ["Rye", 2],
        ],
        ["Fleet", "| Town | Vans |", "| Ely | 1 |", "| Rye | 2 |", "Staff", "| Name | Age |", "| Bo | 40 |"],
    ),
    "lower": (
        [["Town", "Vans"], ["Ely", 1], ["Rye", 2, None, "Name", "Age"], [None, None, None, "Bo", 40]],
        ["| Town | Vans |", "| Ely | 1 |", "| Rye | 2 |", "| Name | Age |", "| Bo | 40 |"],
    ),
    "one table": (
        [["Town", "Vans", None, "Owner", "Paid"], ["Ely", 1, None, "Bo", 40], ["Rye", 2]],
        ["| Town | Vans | Owner | Paid |", "| Ely | 1 | Bo | 40 |", "| Rye | 2 |  |  |"],
    ),
}


@pytest.mark.parametrize("case", SIDE_BY_SIDE)
def test_tables_side_by_side(longreach, tmp_path, case):
    rows, expected = SIDE_BY_SIDE[case]
    assert lines(extract(longreach, tmp_path, workbook(*rows)).stdout) == expected


def ods(path, rows):
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        table = f'<table:table table:name="Stock">{rows}</table:table>'
        body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
        package.writestr("content.xml", f"<office:document-content>{body}</office:document-content>")
    return path


def ods_cell(text="", times=1, more=""):
    content = f"<text:p>{text}</text:p>" if text else ""
    return f'<table:table-cell table:number-columns-repeated="{times}" {more}>{content}</table:table-cell>'


def ods_row(*cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'


def test_ods_repeats_cells_and_rows(longreach, tmp_path):
    share = ods_cell("7%", 2, 'office:value-type="percentage" office:value="0.07"')
    path = ods(
        tmp_path / "a.ods",
        ods_row(ods_cell(times=16384), times=4)
        + ods_row(ods_cell("Item"), ods_cell("Old"), ods_cell("New"), ods_cell(times=16381))
        + ods_row(ods_cell("Tax"), share, times=2)
        + ods_row(ods_cell(times=16384), times=1048569),
    )
    [document] = longreach.json("extract", path)
    assert lines(document["text"]) == ["# Stock", "| Item | Old | New |"] + ["| Tax | 7% | 7% |"] * 2
    assert place(document, "Tax") == (1, 6)


def test_ods_that_repeats_without_end_is_refused(longreach, tmp_path):
    path = ods(tmp_path / "a.ods", ods_row(ods_cell("x", 16384), times=1048576))
    assert "limit" in longreach.error("extract", path, "--ram", "512M")


@pytest.mark.parametrize(("text", "read"), [("700.00", "-700.00"), ("(700)", "(700)"), ("-700", "-700")])
def test_a_loss_in_an_ods_has_a_sign(longreach, tmp_path, text, read):
    path = ods(
        tmp_path / "a.ods", ods_row(ods_cell(text, 1, 'office:value-type="float" office:value="-700"'))
    )
    assert lines(longreach.run("extract", path).stdout) == ["# Stock", read]
