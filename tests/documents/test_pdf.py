"""PDF files that have text."""

import pytest
from pdf import write_pdf
from pdf_pages import LEDGER, grid, lines, rows_of, table, text, write_pages

PROSE = [
    "the pump was checked and then",
    "set to work again at the mill",
    "where it ran for a whole year",
    "and gave no cause for any care",
]


@pytest.fixture
def read(longreach, tmp_path):
    def extract(*pages, **options):
        return longreach.run("extract", write_pages(tmp_path / "a.pdf", pages, **options)).stdout.strip()

    return extract


@pytest.mark.parametrize("ruled", [True, False])
@pytest.mark.parametrize("by_columns", [True, False])
def test_an_empty_cell_keeps_its_place(read, ruled, by_columns):
    assert rows_of(read(table(LEDGER, by_columns=by_columns) + ruled * grid(LEDGER))) == LEDGER


@pytest.mark.parametrize("ruled", [True, False])
def test_a_wrapped_cell_stays_in_its_row(read, ruled):
    cells = [
        ["Part", "Remarks", "Count"],
        ["Pump", "Mended in the\nspring, and\npainted", "4"],
        ["Valve of the\nOld Mill", "New", "12"],
        ["Hose", "Sold to Mira\nVoss", ""],
        ["Belt", "Worn", "1"],
    ]
    expected = [[cell.replace("\n", " ") for cell in row] for row in cells]
    assert rows_of(read(table(cells) + ruled * grid(cells))) == expected


def test_rows_need_no_rules_between_them(read):
    frame = "".join(f"{x} 712 m {x} 622 l S " for x in range(56, 457, 100))
    frame += "".join(f"56 {y} m 456 {y} l S " for y in (712, 694, 622))
    assert rows_of(read(table(LEDGER) + frame)) == LEDGER


def test_a_cell_that_spans_rows_is_in_each(read):
    cells = [["Region", "Depot"], ["North", "Aldport"], ["", "Brenwick"]]
    rules = "56 658 200 54 re S 156 658 m 156 712 l S 56 694 m 256 694 l S 156 676 m 256 676 l S"
    assert rows_of(read(table(cells) + rules))[2] == ["North", "Brenwick"]


def test_a_header_of_two_rows_becomes_one(read):
    cells = [
        ["", "2023", "", "2024", ""],
        ["Item", "Units", "Value", "Units", "Value"],
        ["Oil", "1", "2", "", "4"],
    ]
    assert rows_of(read(table(cells))) == [
        ["Item", "2023 Units", "2023 Value", "2024 Units", "2024 Value"],
        cells[2],
    ]


def test_cells_may_be_only_half_an_em_apart(read):
    cells = [
        ["Depot", "Debit", "Credit"],
        ["Aldport", "78,250", "1"],
        ["Corvale", "", "700"],
        ["Eastlow", "64,100", "0"],
    ]
    page = "".join(
        text(x, 700 - 14 * i, cell)
        for i, row in enumerate(cells)
        for x, cell in zip((60, 120, 156), row, strict=True)
    )
    assert rows_of(read(page)) == cells


def test_amounts_that_are_set_to_the_right_stay_under_their_heading(read):
    page = text(60, 700, "Item") + text(200, 700, "Paid") + text(300, 700, "Due")
    for y, name, paid, due in [(686, "Rent", "1450", "20"), (672, "Heat", "75", ""), (658, "Tax", "", "300")]:
        page += (
            text(60, y, name) + text(270 - 5.56 * len(paid), y, paid) + text(370 - 5.56 * len(due), y, due)
        )
    assert rows_of(read(page))[1:] == [["Rent", "1450", "20"], ["Heat", "75", ""], ["Tax", "", "300"]]


@pytest.mark.parametrize("repeated", [True, False])
def test_a_table_has_its_header_on_each_page(read, repeated):
    rest = LEDGER[:repeated] + LEDGER[3:]
    assert (
        rows_of(read(table(LEDGER[:3], top=760), table(rest, top=760)))
        == LEDGER[:3] + LEDGER[:1] + LEDGER[3:]
    )


def test_a_page_on_its_side_is_turned(read):
    assert rows_of(read("0 1 -1 0 792 0 cm " + table(LEDGER) + grid(LEDGER))) == LEDGER


@pytest.mark.parametrize("across", [True, False])
def test_columns_are_read_in_turn(read, across):
    left, right = PROSE * 2, PROSE[::-1] * 2
    places = [
        (x, 700 - 12 * i, line) for x, side in [(60, left), (220, right)] for i, line in enumerate(side)
    ]
    places.sort(key=lambda place: -place[1] * across)
    page = text(60, 730, "A title that runs over both of the columns", 18) + "".join(text(*p) for p in places)
    assert read(page) == "# A title that runs over both of the columns\n\n" + " ".join(left + right)


def test_headings_lists_and_code(read):
    page = text(60, 730, "Care", 20) + text(60, 700, "Each day", 14)
    page += text(60, 680, "\xb7 Check the oil.") + text(80, 668, "\xb7 Use the stick.")
    page += lines(["7. Open the valve.", "8. Close it."], top=656)
    page += text(60, 620, "# pump --start", font="M")
    assert read(page) == (
        "# Care\n\n## Each day\n\n- Check the oil.\n  - Use the stick.\n7. Open the valve.\n8. Close it.\n\n"
        "```\n# pump --start\n```"
    )


def test_only_a_hyphen_that_breaks_a_word_is_dropped(read):
    cases = [
        ("inspec-", "tion", "inspection"),
        ("30-", "40", "30-40"),
        ("QZ-", "9012", "QZ-9012"),
        ("at -", "8", "at -8"),
        ("well-", "kept", "well-kept"),
        ("Franco-", "German", "Franco-German"),
        ("e-", "mail", "e-mail"),
        ("pre-", "and post", "pre- and post"),
        ("state-of-", "the-art", "state-of-the-art"),
        ("a co-op is a co-", "op", "is a co-op"),
        ("nonsense is non-", "sense", "is nonsense"),
    ]
    found = read("".join(lines([f"So {a}", f"{b}."], top=740 - 40 * i) for i, (a, b, _) in enumerate(cases)))
    assert [whole for _, _, whole in cases if f"{whole}." not in found] == []


def test_a_word_that_is_broken_between_pages_is_joined(read):
    assert read(lines(["A long inspec-"]), lines(["tion began."])) == "A long inspection\n\nbegan."


def test_superscripts_stay_apart(read):
    def raised(mark, rise=4):
        return f"/F 6 Tf {rise} Ts ({mark}) Tj /F 10 Tf 0 Ts"

    page = (
        f"BT /F 10 Tf 60 700 Td (10) Tj {raised(6)} ( cycles cost $250) Tj {raised(1)} ( a m) Tj {raised(2)}"
    )
    page += f" ( of H) Tj {raised(2, -2)} (O on the 3) Tj {raised('rd')} ET"
    assert read(page) == "10^6 cycles cost $250 [1] a m^2 of H2O on the 3rd"


def test_chinese_lines_are_joined_without_spaces(read):
    halves = ["灯塔看守人每天傍晚都会爬上楼", "梯，点亮那盏大灯。"]
    page = "".join(
        f"BT /C 10 Tf 60 {700 - 14 * i} Td <{half.encode('utf-16-be').hex()}> Tj ET "
        for i, half in enumerate(halves)
    )
    assert read(page) == "".join(halves)


def test_ligatures_accents_and_text_that_is_drawn_twice(read):
    page = text(60, 700, "The \xaeeld") + text(60.3, 700, "The \xaeeld")
    assert read(page + "BT /F 10 Tf 110 700 Td [(f\xc8) 440 (ur)] TJ ET").split() == ["The", "field", "für"]


def test_form_fields_stand_beside_their_labels(read):
    labels = ["Name:", "Smoker:", "Driver:", "Town:"]
    values = [
        "/FT /Tx /V <FEFF004D007500F1006F007A>",
        "/FT /Btn /V /Off /AS /Off",
        "/FT /Btn /V /Yes /AS /Yes",
        "/FT /Ch /Ff 131072 /Opt [(Aldport) (Corvale)] /V (Corvale)",
    ]
    page = "".join(text(60, 700 - 24 * i, label) for i, label in enumerate(labels))
    fields = [f"{value} /Rect [150 {696 - 24 * i} 250 {712 - 24 * i}]" for i, value in enumerate(values)]
    assert read(page, fields=fields).split("\n\n") == [
        "Name: Muñoz",
        "Smoker: [ ]",
        "Driver: [x]",
        "Town: Corvale",
    ]


def test_running_heads_and_page_numbers_are_left_out_but_totals_stay(read):
    pages = [
        text(60, 760, "Annual report") + lines([f"Body {n}."]) + text(60, 70, f"Total {n * 7}")
        for n in (1, 2, 3)
    ]
    pages = [page + text(300, 30, f"- {n} -") for n, page in enumerate(pages, 11)]
    assert read(*pages).split("\n\n") == [
        line for n in (1, 2, 3) for line in (f"Body {n}.", f"Total {n * 7}")
    ]


def test_each_page_with_text_has_a_landmark(longreach, tmp_path):
    (record,) = longreach.json("extract", write_pdf(tmp_path / "a.pdf", [[], ["Two."], [], ["Four."]]))
    assert record["landmarks"] == [{"byte": 0, "line": 1, "page": 2}, {"byte": 6, "line": 1, "page": 4}]


def test_a_locked_or_damaged_file_says_so(longreach, tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [["Secret."]], locked=True)
    assert "encrypted PDF" in longreach.error("extract", path)
    path.write_bytes(path.read_bytes()[:40])
    assert "damaged" in longreach.error("extract", path)


def test_a_page_of_50000_cells_is_read_or_refused_for_memory(longreach, tmp_path):
    cells = [[str(100 * row + column) for column in range(100)] for row in range(500)]
    path = write_pages(tmp_path / "a.pdf", ["0.05 0 0 0.05 0 700 cm " + table(cells)])
    assert rows_of(longreach.run("extract", path, "--ram", "512M").stdout) == cells
    assert "--ram" in longreach.error("extract", path, "--ram", "32M")


def test_a_page_that_expands_or_nests_without_end_is_refused(longreach, tmp_path):
    path = write_pages(tmp_path / "a.pdf", ["q " * 200_000])
    assert "--ram" in longreach.error("extract", path, "--ram", "512M")
    spaces = "\x81 " * (1 << 20) + "\x81 "
    assert "128 MiB" in longreach.error(
        "extract", write_pages(path, [spaces], keys="/Filter /RunLengthDecode")
    )
