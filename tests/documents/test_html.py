"""HTML, as a browser shows it."""

import pytest


@pytest.fixture
def page(tmp_path):
    def write(markup, name="page.html"):
        path = tmp_path / name
        path.write_bytes(markup if isinstance(markup, bytes) else markup.encode())
        return path

    return write


@pytest.fixture
def shown(longreach, page):
    return lambda *arguments: longreach.json("extract", page(*arguments))[0]["text"]


def table(*rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def math(markup):
    return f"<math>{markup}</math>"


TEXT = {
    "blocks": (
        "<!DOCTYPE html><title>T</title><style>p {}</style><script>if (a<b) c('<p>')</script><!-- no -->"
        "<H2>Caf&eacute; &amp;<br>t&#101;a</H2><p>One <b>bo</b><i>ld</i><br>two<p><img alt=Map>",
        "T\n\n## Café & tea\n\nOne bold\ntwo\n\nMap",
    ),
    "pre": ("<pre>\nif a:\n    <b>b</b>\n\nc\n</pre>end", "if a:\n    b\n\nc\n\nend"),
    "a prompt is no heading": ("<pre># reboot\n</pre>end", "```\n# reboot\n```\n\nend"),
    "after the end": ("<body>a</body></html><p>more", "a\n\nmore"),
    "misnested": ("<b>1<p>2</b>3</p><table>4<tr><td>5</table>", "1\n\n23\n\n4\n\n5"),
    "empty heading": ("<h1></h1>plain", "plain"),
    "entities": ("&euro;3&comma; &notin; &copy 1&nbsp;000 co&shy;op &Aopf;", "€3, ∉ © 1 000 coop 𝔸"),
    "numbers": ("&#151;&#x99;&#0;&#xD800;&#4294967361;&#x00000000041;&#27;", "—™���A"),
    "powers": (
        "2<sup>10</sup>, 5<sup>-3</sup>, x<sup>n+1</sup>, 3<sup>2</sup>4",
        "2^10, 5^-3, x^(n+1), 3^2 4",
    ),
    "notes": ("$90<sup>2</sup>, 1999<sup><a href=#n>3</a></sup>, 7<sup>[4]</sup>", "$90 [2], 1999 [3], 7[4]"),
    "other scripts": ("21<sup>st</sup> CO<sub>2</sub> 101<sub>2</sub> x<sub>i</sub>", "21st CO2 101_2 x_i"),
    "styled power": ("<style>.c1{vertical-align:super}</style>10<span class=c1>9</span>", "10^9"),
    "struck": ("<del>$20</del>$15", "~~$20~~$15"),
    "ruby": ("<ruby>漢<rp>(<rt>kan<rp>)</ruby>", "漢(kan)"),
    "svg": ("<svg><title>icon</title><text>10</text><text><![CDATA[<20]]></text></svg>", "10 <20"),
    "boxes": (
        "Room 10<b style=float:right>20</b>5 <i style=float:left>T</i>he"
        " 3<i style=display:inline-block>4</i>",
        "Room 10 20 5 The 3 4",
    ),
    "flex": ("<div style=display:flex><span>10</span><span>20</span></div>", "10 20"),
    "fraction": (
        math("<mn>2</mn><mfrac><mn>3</mn><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow></mfrac>"),
        "2 3/(a+1)",
    ),
    "mixed number": ("2" + math("<mfrac><mn>1</mn><mn>2</mn></mfrac>"), "2 1/2"),
    "root": (math("<msqrt><msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup></msqrt>"), "sqrt(x_i^2)"),
    "annotation": (math("<semantics><mi>y</mi><annotation>tex</annotation></semantics>"), "y"),
    "matrix": (
        math("<mtable>" + "<mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr>" * 2),
        "[1, 2; 1, 2]",
    ),
    "bullets": ("<ul><li><p>a</p><li>b<ul><li>c</ul><li>d</ul>end", "- a\n- b\n  - c\n- d\n\nend"),
    "start and value": ("<ol start=3><li>a<li hidden>x<li>b<li value=9>c<li>d", "3. a\n4. b\n9. c\n10. d"),
    "reversed": ("<ol reversed><li>a<li>b", "2. a\n1. b"),
    "types": ("<ol type=a start=27><li>a<ol type=I start=4><li>b", "aa. a\n  IV. b"),
    "styled list": ("<ol style='list-style-type: lower-roman'><li>a", "i. a"),
    "fields": (
        "A <input value=Ines placeholder=no> B <input placeholder=no> <input type=hidden value=no>"
        "<input type=PASSWORD value=secret> <textarea>two\nlines</textarea>",
        "A [Ines] B ___ [***] [two lines]",
    ),
    "choices": (
        "<select><option>a<option>b</select><select multiple><option selected>c<option>d<optgroup>"
        "<option selected>e</select><input type=radio>no<input type=radio checked>yes",
        "[a] [c, e] [ ] no [x] yes",
    ),
}


@pytest.mark.parametrize("case", TEXT)
def test_text(shown, case):
    markup, text = TEXT[case]
    assert shown(markup) == text


@pytest.mark.parametrize(
    "markup",
    [
        "<p hidden>no</p><template>no</template><noscript>yes</noscript>",
        "<i style='color:red; DISPLAY : None !important'>no</i>yes",
        "<p style=visibility:hidden>no<b style=visibility:visible>yes</b>",
        "<dialog><p>no</dialog><dialog open>yes</dialog>",
        "<iframe>no</iframe><video>no</video><details>yes</details>",
        "<style>/* { */ .a, #b {display:none}</style><p class='x a'>no<p id=b>no<p class=ab>yes",
        "<style>.tab.on{display:block} .tab{display:none}</style><p class=tab>no<p class='tab on'>yes",
        "<style>.m > p b{display:none}</style><div class=m><p><i><b>no</b></i></p><b>yes</b></div>",
        "<style>@media print{p{display:none}} @media screen{b{display:none}}</style><p>yes<b>no",
        "<style>p{display:none} p:first-child{display:block} b{display:none} p:hover b{display:block}</style>"
        "<p>yes<b>no",
        "<style>p[lang=de], p::after{display:none} body{display:none}</style><p>yes",
    ],
)
def test_hidden_text_is_left_out(shown, markup):
    assert shown(markup) == "yes"


TABLES = {
    "empty cells": (
        "<tr><th>Day<th>In<th>Out<tr><td>Mon<td>&nbsp;<td>40<tr><td>Tue<td><p>40<p>net",
        table(["Day", "In", "Out"], ["Mon", "", "40"], ["Tue", "40 net", ""]),
    ),
    "spans": (
        "<tr><th>A<th>B<th>C<tr><td rowspan=2>x<td colspan=2>y<tr><td>1<td>2<tr><td colspan=2>Sum<td>3",
        table("ABC", "xyy", "x12", ["Sum", "", "3"]),
    ),
    "titles": (
        "<caption>Stock</caption><tr><th colspan=99>May<tr><th>A<th>B<tr><td>1<td>2",
        "Stock\n\nMay\n\n" + table("AB", "12"),
    ),
    "a sheet's title": ("<tr><td>May<td><td><tr><td>A<td>B<td>C", "May\n\n" + table("ABC")),
    "two header rows": (
        "<tr><td rowspan=2>Town<td colspan=2>2020<tr><td>Q1<td>Q2<tr><td>Ely<td>1<td>2",
        table(["Town", "2020 Q1", "2020 Q2"], ["Ely", "1", "2"]),
    ),
    "groups": (
        "<tfoot><tr><td>5<td>6<tbody><tr><td rowspan=0>1<td>2<tr><td>4<thead><tr><th>A<th>B",
        table("AB", "12", "14", "56"),
    ),
    "open head": ("<thead><tr><th>A<th>B<tr><td>1<td>2<tr><td>3<td>4", table("AB", "12", "34")),
    "hidden": ("<tr><th>A<th hidden>x<th>B<tr hidden><td>y<tr><td>1<td hidden>z<td>2", table("AB", "12")),
    "nested": (
        "<tr><th>A<th>B<tr><td>1|2<td><table><tr><td>a<td>b<tr><td>c<td>d</table>",
        table("AB", ["1\\|2", "a, b; c, d"]),
    ),
    "layout": (
        "<tr><td>Menu<td><h1>News</h1><table><tr><td>A<td>B<tr><td>1<td>2</table><tr><td>Top<td>Home",
        "Menu\n\n# News\n\n" + table("AB", "12") + "\n\nTop | Home",
    ),
}


@pytest.mark.parametrize("case", TABLES)
def test_tables(shown, case):
    markup, text = TABLES[case]
    assert shown(f"<table>{markup}</table>") == text


@pytest.mark.parametrize(
    ("declaration", "codec", "text"),
    [
        ("<meta charset = 'x-sjis'>", "cp932", "灯台①"),
        ("<!-- <meta charset=gbk> --><meta charset=koi8-r>", "koi8-r", "маяк"),
        ("<meta http-equiv=Content-Type content='text/html; charset=ks_c_5601-1987'>", "cp949", "등대 똠"),
        ("<meta charset=iso-8859-1>", "cp1252", "5 €"),
        ("<?xml version='1.0' encoding='windows-1250'?>", "cp1250", "Łódź"),
        ("<meta charset=utf-16>", "utf-8", "é"),
        ("<meta charset=gbk>", "utf-8", "é"),
    ],
)
def test_declared_encodings(shown, declaration, codec, text):
    assert shown(f"{declaration}<p>{text}".encode(codec)) == text


def test_xhtml_tags_may_close_themselves(shown):
    markup = "<html><head><title/><script src='a>b'/></head><body><p hidden=''/>a<br/><![CDATA[b<c]]></body>"
    assert shown(markup, "page.xhtml") == "a\nb<c"


def test_a_page_is_known_by_its_name_or_else_its_start(shown):
    assert shown("<b>a</b>", "INDEX.HTM") == shown("\n<!DOCTYPE HTML>a", "saved") == "a"
    assert shown("<table><tr><td>A<td>B<tr><td>1<td>2", "export.xls") == table("AB", "12")
    assert shown("<html>a", "notes.md") == "<html>a"


def test_landmarks_lead_to_the_lines_of_the_markup(longreach, page):
    markup = "\n\n<p>w3\nw4</p>\n<pre>\nw6\n\nw8</pre>"
    markup += "<table>\n<tr><th>w9<th>x\n<tr><td>w10<td>y</table>\n\n<li>w12"
    (document,) = longreach.json("extract", page(markup))
    for line in 3, 4, 6, 8, 9, 10, 12:
        at = document["text"].index(f"w{line}")
        mark = [mark for mark in document["landmarks"] if mark["byte"] <= at][-1]
        assert mark["line"] + document["text"].count("\n", mark["byte"], at) == line


@pytest.mark.parametrize(
    "markup",
    [
        "<table><svg><select><title><select><tr>",
        "<table><math><td><mi><select></table>",
        "<table><svg><desc><![CDATA[a]]>b",
        "<svg><html><desc><table></table>",
    ],
)
def test_markup_that_gumbo_aborts_on_is_read(shown, markup):
    assert shown("start" + markup).startswith("start")


def test_deep_nesting_within_the_limit_is_read(shown):
    assert shown("<div>" * 1000 + "deep") == "deep"


LIMITS = {
    "more than 1024 deep": "<div>" * 200_000,
    "1024 attributes": "<p " + " ".join(f"a{n}" for n in range(2000)) + ">",
    "formatting tags open": "<p>" + "".join(f"<b id={n}>" for n in range(500)) + "<p>x" * 5000,
    "merged cells": "<table><tr>" + "<th>a" * 5000 + "<tr>" * 5000,
    "too long to match": "<style>" + ".a p{display:none}" * 200 + "</style>" + "<div>" * 1000 + "<p>x" * 500,
}


@pytest.mark.parametrize("cause", LIMITS)
def test_a_page_past_a_limit_is_refused(longreach, page, cause):
    assert cause in longreach.error("extract", page(LIMITS[cause]))
