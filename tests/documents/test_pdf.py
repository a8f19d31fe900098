"""PDF files that have text."""

import zlib

import pytest
from pdf import write_pdf
from pdf_pages import LEDGER, form, grid, lines, rows_of, stream, table, text, write_pages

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


def test_a_power_or_an_index_of_several_terms_is_grouped(read):
    page = "BT /F 10 Tf 60 700 Td (2) Tj /F 6 Tf 4 Ts (n+1) Tj"
    page += " /F 10 Tf 0 Ts ( and x) Tj /F 6 Tf -2 Ts (m+1) Tj ET"
    assert read(page) == "2^(n+1) and x_(m+1)"


@pytest.mark.parametrize(
    "cells",
    [
        [["cost = a + b", "", "(1.1)"], ["a = 2 b", "", "(1.2)"], ["b = 4", "", "(1.3)"]],
        [["x = 1", "y = 2", "z = 3"], ["u = 4", "v = 5", "w = 6"]],
    ],
)
def test_equations_are_no_table(read, cells):
    assert read(table(cells)).splitlines() == [" ".join(filter(None, row)) for row in cells]


def test_a_table_may_have_equations_for_a_header(read):
    cells = [["p", "n = 1", "n = 2"], ["0.1", "4", "5"], ["0.2", "6", "7"]]
    assert rows_of(read(table(cells))) == cells


def test_a_listing_with_comments_is_no_table(read):
    code = [("open(a)", "first of all"), ("fill(a)", "to the brim"), ("shut(a)", "and wait")]
    page = "".join(
        text(60, y, call, font="M") + text(132, y, "#", font="M") + text(144, y, comment)
        for y, (call, comment) in zip((700, 688, 676), code, strict=True)
    )
    assert read(page).splitlines() == ["```", *(f"{call}     # {comment}" for call, comment in code), "```"]


def test_another_table_on_the_next_page_keeps_its_own_header(read):
    other = [["Town", "Mayor", "Vans", "Boats"], ["Ely", "Ann Roe", "2", "3"], ["Rye", "Bo Lind", "5", "8"]]
    assert rows_of(read(table(LEDGER, top=760), table(other, top=760))) == LEDGER + other


def test_a_running_head_with_a_figure_is_read_once(read):
    pages = [text(60, 760, "Account 40417") + lines([body]) for body in ("Paid.", "Due.", "Closed.")]
    assert read(*pages).split("\n\n") == ["Account 40417", "Paid.", "Due.", "Closed."]


def test_a_character_without_a_name_keeps_its_place(longreach, tmp_path):
    result = longreach.run(
        "extract",
        write_pages(tmp_path / "a.pdf", [text(60, 700, "It was \x015 degrees") + text(300, 500, "\x02")]),
    )
    assert result.stdout.strip() == "It was \ufffd5 degrees"
    assert "do not name on 1 of its 1 pages" in result.stderr


def test_a_damaged_page_gets_a_warning(longreach, tmp_path):
    whole = zlib.compress(lines(PROSE).encode()).decode("latin-1")
    path = write_pages(tmp_path / "a.pdf", [whole, whole[:-20]], keys="/Filter /FlateDecode")
    assert "damaged on 1 of its 2 pages (2)" in longreach.run("extract", path).stderr


def test_what_lies_outside_the_pages_is_named(longreach, tmp_path):
    attached = "/Names << /EmbeddedFiles << /Names [(a.xml) << /F (a.xml) >>] >> >>"
    path = write_pages(tmp_path / "a.pdf", [lines(PROSE)], catalog=attached)
    assert "1 attached file" in longreach.run("extract", path).stderr
    write_pages(path, [lines(["Please wait..."])], catalog="/NeedsRendering true")
    assert "XFA form" in longreach.error("extract", path)


@pytest.mark.parametrize("use", ["/XObject << /X 3 0 R >>", "/XObject << /X 4 0 R >>"], ids=["form", "font"])
def test_a_form_or_a_font_that_expands_without_end_is_refused(longreach, tmp_path, use):
    font = "/Resources << /Font << /F << /Subtype /Type1 /FontDescriptor << /FontFile 3 0 R >> >> >> >>"
    more = [form("\x81 " * ((1 << 20) + 1), "/Filter /RunLengthDecode"), form(text(9, 9, "a"), font)]
    path = write_pages(tmp_path / "a.pdf", ["/X Do"], more=more, resources=use)
    assert "128 MiB" in longreach.error("extract", path)


def test_short_forms_that_draw_each_other_are_stopped(longreach, tmp_path):
    more = [form("/X Do " * 4, f"/Resources << /XObject << /X {4 + i} 0 R >> >>") for i in range(30)]
    more.append(form("0 0 m 99 0 l S"))
    path = write_pages(tmp_path / "a.pdf", ["/X Do"], more=more, resources="/XObject << /X 3 0 R >>")
    assert "--ram" in longreach.error("extract", path, "--ram", "32M")


def test_a_fine_pattern_is_not_drawn_tile_by_tile(read):
    keys = (
        "/PatternType 1 /PaintType 1 /TilingType 1 /BBox [0 0 1 1] /XStep 0.01 /YStep 0.01 /Resources << >>"
    )
    page = "q /Pattern cs /P scn 0 0 612 792 re f Q " + text(60, 700, "Hatched.")
    assert read(page, more=[stream("0 0 m 1 1 l S", keys)], resources="/Pattern << /P 3 0 R >>") == "Hatched."


def test_a_picture_of_billions_of_pixels_is_refused(longreach, tmp_path):
    image = stream(
        "", "/Subtype /Image /Width 90000 /Height 90000 /ColorSpace /DeviceGray /BitsPerComponent 8"
    )
    page = "612 0 0 792 0 0 cm /X Do"
    path = write_pages(tmp_path / "a.pdf", [page], more=[image], resources="/XObject << /X 3 0 R >>")
    assert "500 million pixels" in longreach.error("extract", path)


def test_a_rule_through_words_strikes_them_out(read):
    words = text(60, 700, "Pay") + text(80, 700, "900 900") + text(119, 700, "950") + text(60, 600, "Oslo")
    rules = "80 703 m 116 703 l S 119 699 m 136 699 l S 20 603 m 300 603 l S"
    assert read(words + rules).split("\n\n") == ["Pay ~~900 900~~ 950", "Oslo"]
