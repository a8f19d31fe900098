"""docx and pptx, and their OpenDocument twins."""

import zipfile

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

LEDGER = "| Item | Debit | Credit |\n|---|---|---|\n| Rent |  | 700 |\n| Rent | 700 |  |\n| Total |  | 0 |"


def package(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def links(**targets):
    entries = "".join(f'<Relationship Id="{k}" Type="a/{k}" Target="{v}"/>' for k, v in targets.items())
    return f"<Relationships>{entries}</Relationships>"


def word_file(path, body, prolog="", **parts):
    return package(
        path,
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": links(officeDocument="word/document.xml"),
            "word/_rels/document.xml.rels": links(**{name: f"{name}.xml" for name in parts}),
            "word/document.xml": f"{prolog}<w:document><w:body>{body}</w:body></w:document>",
        }
        | {f"word/{name}.xml": f"<w:{name}>{content}</w:{name}>" for name, content in parts.items()},
    )


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*content):
    return f"<w:p>{''.join(content)}</w:p>"


def field_mark(kind, data=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'


def fill_ledger(table):
    for r, row in enumerate(
        [["Item", "Debit", "Credit"], ["Rent", "", "700"], ["", "700", ""], ["Total", "", "0"]]
    ):
        for c, text in enumerate(row):
            table.cell(r, c).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    table.cell(3, 0).merge(table.cell(3, 1))


def test_a_docx_report(longreach, tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Running head"
    document.add_heading("Accounts", 2)
    for text, style in [("Open", "List Number"), ("Close", "List Number"), ("Mind", "List Bullet")]:
        document.add_paragraph(text, style)
    fill_ledger(document.add_table(4, 3))
    document.add_table(1, 2).cell(0, 1).text = "Next"
    document.save(tmp_path / "report.zip")
    text = longreach.run("extract", tmp_path / "report.zip").stdout.strip()
    assert text == f"## Accounts\n\n1. Open\n2. Close\n- Mind\n\n{LEDGER}\n\n|  | Next |\n|---|---|"


def test_a_title_row_and_a_header_of_two_rows(longreach, tmp_path):
    document = docx.Document()
    table = document.add_table(4, 3)
    for r, row in enumerate([["Sales"], ["Depot", "2024"], ["", "H1", "H2"], ["Oslo", "1", "2"]]):
        for c, text in enumerate(row):
            table.cell(r, c).text = text
    for first, last in [((0, 0), (0, 2)), ((1, 0), (2, 0)), ((1, 1), (1, 2))]:
        table.cell(*first).merge(table.cell(*last))
    document.save(tmp_path / "a.docx")
    text = longreach.run("extract", tmp_path / "a.docx").stdout.strip()
    assert text == "Sales\n\n| Depot | 2024 H1 | 2024 H2 |\n|---|---|---|\n| Oslo | 1 | 2 |"


RAISED = '<w:vertAlign w:val="superscript"/>'
BOX = f"<w:txbxContent>{paragraph(run('Box'))}</w:txbxContent>"
WORD_CASES = {
    "superscript": (
        run("10") + run("-", RAISED) + run("6", RAISED) + run(" on the 1") + run("st", RAISED),
        "10^-6 on the 1st",
    ),
    "raised by hand": (run("10") + run("6", '<w:position w:val="8"/>'), "10^6"),
    "changes": (
        f"<w:del>{run('900')}</w:del><w:ins>{run('950')}</w:ins><w:moveFrom>{run('x')}</w:moveFrom>",
        "950",
    ),
    "hidden": (
        run("7", "<w:vanish/>") + run("0", '<w:rStyle w:val="H"/>') + run("4", '<w:vanish w:val="0"/>'),
        "4",
    ),
    "nested field": (
        field_mark("begin")
        + "<w:r><w:instrText>IF</w:instrText></w:r>"
        + (field_mark("begin") + field_mark("separate") + run("inner") + field_mark("end"))
        + (field_mark("separate") + run("result") + field_mark("end")),
        "result",
    ),
    "check boxes": (
        field_mark("begin", '<w:checkBox><w:default w:val="0"/></w:checkBox>')
        + field_mark("end")
        + '<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val="1"/></w14:checkbox></w:sdtPr></w:sdt>'
        + '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>',
        "[ ][x][x]",
    ),
    "text box": (
        run("A")
        + f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
        + f"</mc:AlternateContent></w:r>{run('B')}",
        "AB\n\nBox",
    ),
    "notes": (
        run("$250") + '<w:r><w:footnoteReference w:id="5"/><w:endnoteReference w:id="5"/></w:r>',
        "$250[^1][^i]\n\n[^1]: Net.\n\n[^i]: Gross.",
    ),
    "equation": (
        "<m:oMath><m:f><m:num><m:t>a+1</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f></m:oMath>",
        "(a+1)/2",
    ),
    "struck": (
        run("Pay ") + run("900 ", "<w:strike/>") + run("950", '<w:strike w:val="0"/>'),
        "Pay ~~900~~ 950",
    ),
    "emoji": (
        '<w:r><mc:AlternateContent><mc:Choice><w16se:symEx w16se:char="274C"/></mc:Choice>'
        "<mc:Fallback><w:t>❌</w:t></mc:Fallback></mc:AlternateContent></w:r>",
        "❌",
    ),
    "field without an end": (run("A") + field_mark("begin") + "</w:p><w:p>" + run("B"), "A\n\nB"),
    "terms": (
        "<m:oMath><m:sSup><m:e><m:t>x</m:t></m:e><m:sup><m:t>2n</m:t></m:sup></m:sSup><m:t>y</m:t></m:oMath>",
        "x^(2n) y",
    ),
    "hyphen": (run("10") + "<w:r><w:noBreakHyphen/></w:r>" + run("20"), "10-20"),
}


@pytest.mark.parametrize("case", WORD_CASES)
def test_docx_runs(longreach, tmp_path, case):
    content, text = WORD_CASES[case]
    path = word_file(
        tmp_path / "a.docx",
        paragraph(content),
        styles='<w:style w:styleId="H"><w:rPr><w:vanish/></w:rPr></w:style>',
        footnotes=f'<w:footnote w:id="5">{paragraph(run("Net."))}</w:footnote>',
        endnotes=f'<w:endnote w:id="5">{paragraph(run("Gross."))}</w:endnote>',
    )
    assert longreach.run("extract", path).stdout.strip() == text


def test_docx_lists_have_their_real_numbers(longreach, tmp_path):
    levels = "".join(
        f'<w:lvl w:ilvl="{i}"><w:start w:val="{start}"/>'
        f'<w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for i, (start, kind, text) in enumerate(
            [(7, "decimal", "%1."), (1, "lowerLetter", "%1(%2)"), (12, "chineseCounting", "第%3条")]
        )
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>'
    )
    body = "".join(
        paragraph(
            f'<w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{n}"/></w:numPr></w:pPr>', run("x")
        )
        for n, level in [(1, 0), (1, 1), (1, 1), (1, 0), (1, 1), (1, 2), (2, 0), (2, 0)]
    )
    text = longreach.run("extract", word_file(tmp_path / "a.docx", body, numbering=numbering)).stdout
    assert text.split()[::2] == ["7.", "7(a)", "7(b)", "8.", "8(a)", "第十二条", "1.", "2."]


@pytest.mark.parametrize(
    ("prolog", "body", "cause"),
    [
        ('<!DOCTYPE d [<!ENTITY a "text">]>', paragraph(run("&a;")), "declares entities"),
        ("", "<a>" * 300 + "</a>" * 300, "nested"),
        ("", "<w:p>", "not valid XML"),
        ("", "<w:p/>", "has no text"),
        ("", '<w:tr><w:tc><w:tcPr><w:gridSpan w:val="999999999"/></w:tcPr></w:tc></w:tr>', "columns"),
    ],
    ids=["entity", "deep", "cut", "blank", "wide"],
)
def test_a_bad_docx_is_refused(longreach, tmp_path, prolog, body, cause):
    assert cause in longreach.error("extract", word_file(tmp_path / "a.docx", body, prolog))


def test_slides_in_the_presentations_order(longreach, tmp_path):
    deck = pptx.Presentation()
    last, hidden, first = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 5, 1))
    last.shapes.title.text = "Ledger"
    fill_ledger(last.shapes.add_table(4, 3, 0, 0, 900, 900).table)
    data = CategoryChartData(number_format="0%")
    data.categories = ["Oslo"]
    data.add_series("Share", [0.25])
    last.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 1000, 900, 900, data)
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    first.shapes.title.text = "Plan"
    first.placeholders[1].text = "Buy\nSell"
    first.notes_slide.notes_text_frame.text = "Speak up."
    order = deck.element.sldIdLst
    order[:] = reversed(order)
    deck.save(tmp_path / "a.pptx")
    [document] = longreach.json("extract", tmp_path / "a.pptx")
    chart = "| Chart | Share |\n|---|---|\n| Oslo | 25% |"
    assert (
        document["text"].strip()
        == f"# Plan\n\n- Buy\n- Sell\n\nNotes: Speak up.\n\n# Ledger\n\n{LEDGER}\n\n{chart}"
    )
    assert [mark["page"] for mark in document["landmarks"]] == [1, 3]


OPEN_STYLES = (
    '<style:style style:name="Up" style:family="text">'
    '<style:text-properties style:text-position="super 58%"/>'
    '</style:style><style:style style:name="Off" style:family="text">'
    '<style:text-properties text:display="none"/>'
    '</style:style><style:style style:name="Out" style:family="text">'
    '<style:text-properties style:text-line-through-style="solid"/>'
    '</style:style><text:list-style style:name="L">'
    '<text:list-level-style-number text:level="1" style:num-format="1"'
    ' style:num-suffix="." text:start-value="7"/></text:list-style>'
)


def open_file(path, kind, body, manifest="", parts=()):
    styles = f"<office:automatic-styles>{OPEN_STYLES}</office:automatic-styles>"
    body = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    content = f"<office:document>{styles}{body}</office:document>"
    return package(
        path,
        {"META-INF/manifest.xml": f"<manifest>{manifest}</manifest>", "content.xml": content} | dict(parts),
    )


def open_ledger():
    def cell(text, span=""):
        return f"<table:table-cell {span}><text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [
        cell("Item") + cell("Debit") + cell("Credit"),
        cell("Rent", 'table:number-rows-spanned="2"') + cell("") + cell("700"),
        covered + cell("700") + cell(""),
        cell("Total", 'table:number-columns-spanned="2"') + covered + cell("0"),
    ]
    return (
        "<table:table>"
        + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        + "</table:table>"
    )


def test_an_odt_report(longreach, tmp_path):
    item = (
        '<text:list text:style-name="L" {}><text:list-item><text:p>Step</text:p></text:list-item></text:list>'
    )
    body = (
        "<text:tracked-changes><text:deletion><text:p>Gone</text:p></text:deletion></text:tracked-changes>"
        '<text:h text:outline-level="2">Accounts</text:h>'
        + item.format("")
        + '<text:p>10<text:span text:style-name="Up">6</text:span>'
        '<text:span text:style-name="Off">9</text:span>'
        "<text:s/>cycles<text:note><text:note-citation>1</text:note-citation><text:note-body><text:p>Net.</text:p>"
        "</text:note-body></text:note><office:annotation><text:p>Sure?</text:p></office:annotation></text:p>"
        + item.format('text:continue-numbering="true"')
        + '<text:section text:display="none"><text:p>Hidden</text:p></text:section>'
        + open_ledger()
    )
    text = longreach.run("extract", open_file(tmp_path / "a.odt", "text", body)).stdout.strip()
    assert text == f"## Accounts\n\n7. Step\n\n10^6 cycles[^1]\n\n[^1]: Net.\n\n8. Step\n\n{LEDGER}"


def test_an_odp_slide(longreach, tmp_path):
    frame = (
        '<draw:frame presentation:class="{}"><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>'
    )
    body = (
        f"<draw:page/><draw:page><draw:frame>{open_ledger()}</draw:frame>{frame.format('title', 'Ledger')}"
        f"<presentation:notes>{frame.format('notes', 'Speak up.')}</presentation:notes></draw:page>"
    )
    [document] = longreach.json("extract", open_file(tmp_path / "a.odp", "presentation", body))
    assert document["text"].strip() == f"# Ledger\n\n{LEDGER}\n\nNotes: Speak up."
    assert document["landmarks"][0]["page"] == 2


def test_an_encrypted_odt_is_refused(longreach, tmp_path):
    path = open_file(tmp_path / "a.odt", "text", "", "<manifest:encryption-data/>")
    assert "is encrypted" in longreach.error("extract", path)


def test_struck_text_and_a_formula_in_an_odt(longreach, tmp_path):
    body = (
        '<text:p><text:span text:style-name="Out">3</text:span> '
        '<draw:frame><draw:object xlink:href="./Object 1"/></draw:frame></text:p>'
    )
    formula = '<?xml version="1.0"?><math><mroot><mi>x</mi><mn>3</mn></mroot></math>'
    path = open_file(tmp_path / "a.odt", "text", body, parts={"Object 1/content.xml": formula})
    assert longreach.run("extract", path).stdout.strip() == "~~3~~ x^(1/3)"


def test_struck_text_on_a_slide(longreach, tmp_path):
    deck = pptx.Presentation()
    title = deck.slides.add_slide(deck.slide_layouts[5]).shapes.title
    title.text = "May"
    title.text_frame.paragraphs[0].runs[0].font._element.set("strike", "sngStrike")
    deck.save(tmp_path / "a.pptx")
    assert longreach.run("extract", tmp_path / "a.pptx").stdout.strip() == "# ~~May~~"


def test_an_embedded_object_gets_a_warning(longreach, tmp_path):
    body = paragraph(run("See:"), "<w:r><w:object><o:OLEObject/></w:object></w:r>")
    assert "embedded objects" in longreach.run("extract", word_file(tmp_path / "a.docx", body)).stderr
