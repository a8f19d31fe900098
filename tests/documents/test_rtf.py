"""RTF, as Word, WordPad and LibreOffice write it."""

import pytest

HEAD = (
    r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset134 \'cb\'ce\'cc\'e5;}"
    r"{\f2\fcharset204 Arial;}{\f3\fcharset2 Symbol;}{\f4\fcharset128 Mincho;}}{\colortbl;\red0;}"
    r"{\stylesheet{\s0 Normal;}{\s2 heading 2;}}{\info{\title Secret}}{\header Page\par}"
)


def row(*cells):
    """Each cell is its definition and its text."""
    return (
        r"\trowd"
        + "".join(c[0] for c in cells)
        + "".join(rf"\pard\intbl {c[1]}\cell" for c in cells)
        + r"\row"
    )


CASES = {
    "code pages": (r"Mu\'f1oz \'80 {\f1 \'d6\'d0\'ce\'c4} {\f2 \'c4\'e0} {\f4 \'95\\}", "Muñoz € 中文 Да 表"),
    "unicode": (r"\u20013?{\uc2\u25991\'ce\'c4}\u-10179?\u-8704?{\uc0\u233 e}", "中文😀ée"),
    "unicode twin": (r"{\upr{??}{\*\ud{\u20013?}}}", "中"),
    "symbols": (r"5 {\f3 m}g {\f3\'b1}2 10\_20\~\{x\} in\-side", "5 μg ±2 10-20 {x} inside"),
    "superscript": (r"10{\super 6} cycles, 1\super st\nosupersub , H{\sub 2}O", "10^6 cycles, 1st, H2O"),
    "hidden": (r"{\v 700}4,120\v  no\v0 {\deleted  gone}{\*\unknown x}{\pict\bin2 }}}", "4,120"),
    "struck": (r"{\strike 900} \strike 9\strike0 50", "~~900~~ ~~9~~50"),
    "field": (r"See {\field{\*\fldinst REF a}{\fldrslt clause 4}}.", "See clause 4."),
    "check box": (
        r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres1}}}{\fldrslt}} Pets",
        "[x] Pets",
    ),
    "heading": (r"\s2 Rent\par\pard One\line two", "## Rent\n\nOne\ntwo"),
    "list": (r"{\listtext 7.\tab}Open\par{\listtext\f3\'b7\tab}\ilvl1 Wide\par", "7. Open\n  - Wide"),
    "note": (r"$250{\super\chftn{\footnote\pard\chftn Net.}} due\par", "$250[^1] due\n\n[^1]: Net."),
    "text box": (r"A{\shp{\*\shpinst{\sp{\sn x}{\sv 1}}{\shptxt Box\par}}{\shprslt Box}}B\par", "AB\n\nBox"),
    "nested table": (
        row(
            (r"\cellx100", r"a\nestcell b\nestcell{\*\nesttableprops\trowd\cellx9\nestrow}"),
            (r"\cellx200", "c"),
        )
        + row((r"\cellx100", "d"), (r"\cellx200", "e")),
        "| a, b | c |\n|---|---|\n| d | e |",
    ),
    "row without its end": (
        row((r"\cellx100", "a"), (r"\cellx200", "b")).removesuffix(r"\row")
        + row((r"\cellx100", "c"), (r"\cellx200", "d")),
        "| a | b |\n|---|---|\n| c | d |",
    ),
    "table": (
        row((r"\cellx100", "Item"), (r"\cellx200", "Debit"), (r"\cellx300", "Credit"))
        + row((r"\clvmgf\cellx100", "Rent"), (r"\cellx200", ""), (r"\cellx300", "700"))
        + row((r"\clvmrg\cellx100", ""), (r"\cellx200", r"5\par net"), (r"\cellx300", ""))
        + row((r"\cellx200", "Total"), (r"\cellx300", "695"))
        + r"\pard After\par",
        "| Item | Debit | Credit |\n|---|---|---|\n| Rent |  | 700 |\n"
        "| Rent | 5 net |  |\n| Total |  | 695 |\n\nAfter",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_reading(longreach, tmp_path, case):
    body, text = CASES[case]
    (tmp_path / "a.doc").write_text(HEAD + body + "}")
    assert longreach.run("extract", tmp_path / "a.doc").stdout.strip() == text


def test_the_documents_code_page(longreach, tmp_path):
    (tmp_path / "a.rtf").write_bytes(rb"{\rtf1\ansi\ansicpg936 " + "租金".encode("gbk") + b"}")
    assert longreach.run("extract", tmp_path / "a.rtf").stdout.strip() == "租金"


def test_a_cut_file_is_read_with_a_warning(longreach, tmp_path):
    (tmp_path / "a.rtf").write_text(HEAD + r"{\b Some")
    result = longreach.run("extract", tmp_path / "a.rtf")
    assert result.stdout.strip() == "Some"
    assert "cut short" in result.stderr


def test_deep_nesting_is_refused(longreach, tmp_path):
    (tmp_path / "a.rtf").write_text(HEAD + "{" * 100_000)
    assert "nested" in longreach.error("extract", tmp_path / "a.rtf")


def test_text_after_the_end_gets_a_warning(longreach, tmp_path):
    (tmp_path / "a.rtf").write_text(HEAD + r"One}Two\par}")
    assert "after its closing brace" in longreach.run("extract", tmp_path / "a.rtf").stderr
