"""Encodings, dirty logs and CSV."""

import pytest

SENTENCES = {
    "gbk": "灯塔看守人每天傍晚都会爬上楼梯，点亮那盏大灯。他的猫在窗边睡觉，等待渔船从海上回来。",
    "big5": "燈塔看守人每天傍晚都會爬上樓梯，點亮那盞大燈。他的貓在窗邊睡覺，等待漁船從海上回來。",
    "cp932": "灯台守は毎晩、階段を上って大きな明かりをつけます。猫は窓で眠っています。保存先は C:\\表 です。",
    "euc-kr": "등대지기는 매일 저녁 계단을 올라 큰 등을 켭니다. 고양이는 창가에서 잠을 자며 배를 기다립니다.",
    "cp1251": "Смотритель маяка каждый вечер поднимается по лестнице и зажигает большую лампу на башне.",
    "cp1252": "Le gardien du phare monte l’escalier à la tombée de la nuit, et la lampe a coûté 80 €.",
    "utf-16": "灯塔 🐋",
    "utf-32": "灯塔 🐋",
    "utf-16-le": "The keeper climbs the stairs. 灯塔",
    "utf-16-be": "The keeper climbs the stairs. 灯塔",
    "utf-8-sig": "灯塔",
}
LOG = "".join(f"12:{n:02} INFO job {n} is done\n" for n in range(60))
TABLE = "| name | town | fee |\n|---|---|---|\n| Ana | Oslo, east | 12,50 |\n| Bo |  | 9 |\n"


@pytest.fixture
def extract(longreach, tmp_path):
    def run(data, *options, name="a.txt", status=0):
        (tmp_path / name).write_bytes(data)
        return longreach.run("extract", tmp_path / name, *options, status=status)

    return run


@pytest.mark.parametrize("encoding", SENTENCES)
def test_an_encoding_is_detected(extract, encoding):
    text = SENTENCES[encoding] + "\n\nEnd.\n"
    for line_end in ("\n", "\r\n", "\r", "\r\r\n"):
        assert extract(text.replace("\n", line_end).encode(encoding)).stdout == text


def test_a_few_lines_deep_in_a_log_tell_its_encoding(extract):
    text = LOG * 50 + SENTENCES["gbk"] + "\n" + LOG
    assert extract(text.encode("gbk")).stdout == text


@pytest.mark.parametrize(("text", "encoding"), [("Muñoz;Köln", "windows-1252"), ("灯塔", "GBK")])
def test_too_little_to_tell_by_is_refused_unless_it_is_named(extract, text, encoding):
    assert "too little" in extract(text.encode(encoding), status=1).stderr
    assert extract(text.encode(encoding), "--encoding", encoding).stdout == text + "\n"
    assert extract(text.encode(), "--encoding", encoding).stdout == text + "\n"


def test_one_repeated_byte_is_western(extract):
    text = "A line with a bad ÿ byte.\n" * 50
    assert extract(text.encode("cp1252")).stdout == text


def test_utf16_without_a_mark_can_be_named(extract):
    text = SENTENCES["gbk"] + "\n"
    assert extract(text.encode("utf-16-be"), "--encoding", "UTF-16BE").stdout == text


@pytest.mark.parametrize("start", ["", "naïve 灯塔\n"])
@pytest.mark.parametrize("dirt", [b"\x9d", b"\xe7\x81", bytes(5000)], ids=["stray", "cut", "zeros"])
def test_dirt_in_a_log_is_replaced_with_one_warning(longreach, extract, start, dirt):
    result = extract((start + LOG).encode() + dirt + (LOG.encode() + dirt + b" end\n"))
    assert result.stdout == f"{start}{LOG}\ufffd{LOG}\ufffd end\n"
    (warning,) = longreach.warnings(result.stderr)
    assert f"2 places, first on line {61 + bool(start)}" in warning


def test_colours_titles_and_links_are_dropped(extract):
    data = b"\x1b]0;make\x07\x1b[1;31mFAIL\x1b(B\x1b[m\x1b[K \x1b]8;;file:///a\x1b\\a.c\x1b]8;;\x1b\\ x[1]\n"
    assert extract(data).stdout == "FAIL a.c x[1]\n"


@pytest.mark.parametrize("data", [bytes(range(256)) * 4, bytes(64)], ids=["controls", "zeros"])
def test_binary_data_is_refused(extract, data):
    assert "binary data" in extract(data, status=1).stderr


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ('name,town,fee\nAna,"Oslo, east","12,50"\nBo,,9', ""),
        ("name;town;fee\r\n\r\nAna;Oslo, east;12,50\r\n;;\r\nBo;;9\r\n", ""),
        ("name\ttown\tfee\nAna\tOslo, east\t12,50\nBo\t\t9\n", ""),
        ('sep=:\nname:town:fee\nAna:"Oslo,\neast":12,50\nBo::9\n', ""),
        ("Fees, 2024;;\n;;\nname;town;fee\nAna;Oslo, east;12,50\nBo;;9\n", "Fees, 2024\n\n"),
        ("Fees\n\nname|town|fee\nAna|Oslo, east|12,50\nBo||9\n", "Fees\n\n"),
    ],
)
def test_a_table_however_it_is_saved(extract, text, title):
    for encoding in ("utf-8", "utf-16"):
        assert extract(text.encode(encoding), name="a.CSV").stdout == title + TABLE


def test_rows_lead_back_to_their_lines(longreach, tmp_path):
    (tmp_path / "a.csv").write_text('a,b\n1,"x\ny"\n\n2,z\n')
    (record,) = longreach.json("extract", tmp_path / "a.csv")
    rows = {record["text"][mark["byte"] :][:3]: mark["line"] for mark in record["landmarks"]}
    assert rows == {"| 1": 2, "| 2": 5}


def test_a_stray_quote_swallows_no_rows(extract):
    rows = ["size\tpart", '"5 inch\tnail', *(f"{n}\tbolt" for n in range(9))]
    assert '| "5 inch | nail |\n| 0 | bolt |' in extract("\n".join(rows).encode(), name="a.tsv").stdout
    late = "a,b\n" + "1,2\n" * 70000 + '"3,4\n5,6\n'
    assert "quote on line 70002" in extract(late.encode(), name="a.csv", status=1).stderr


def test_a_single_column_is_read_as_it_is_written(extract):
    assert extract(b"names\nAna\nBo\n", name="a.csv").stdout == "names\nAna\nBo\n"
    assert extract(b"fee\n12,50\n-3,25\n7\n", name="a.csv").stdout == "fee\n12,50\n-3,25\n7\n"


def test_rows_within_a_stray_quote_get_a_warning(extract):
    rows = ["name,vans,town", *["Ana,1,Ely"] * 9, '"Big Jim,2,Rye', "Bo,3,Ely", 'Cy,4,"Rye"']
    assert "cell on line 11" in extract("\n".join(rows).encode(), name="a.csv").stderr
    rows[-3:] = ['Bo,3,"The Mill', 'Ely, Fens, England"']
    assert extract("\n".join(rows).encode(), name="a.csv").stderr == ""


def test_a_header_below_groups_or_labels(extract):
    groups = extract(b",2023,,2024,\ntown,Q1,Q2,Q1,Q2\nEly,1,2,3,4\n", name="a.csv").stdout
    assert groups.startswith("| town | 2023 Q1 | 2023 Q2 | 2024 Q1 | 2024 Q2 |\n|---")
    labels = extract(
        b"Account,417\nSince,2020-01-02\nname,town,fee\nAna,Ely,1\nBo,Rye,2\n", name="a.csv"
    ).stdout
    assert labels.startswith("Account, 417\n\nSince, 2020-01-02\n\n| name | town | fee |\n|---")


def test_a_header_that_is_too_short_gets_a_warning(extract):
    assert "2 headings on line 1 for 3" in extract(b"a\tb\nx\t1\t2\ny\t3\t4\n", name="a.tsv").stderr


def test_no_character_is_cut_in_a_long_text(extract):
    text = (SENTENCES["gbk"] + "\n") * 20_000
    assert extract(text.encode()).stdout == text
