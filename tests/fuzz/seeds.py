"""Writes the first inputs of each fuzzer into a folder of its name, under the folder that is given."""

import io
import json
import sys
import tempfile
from pathlib import Path

import numpy
import sentencepiece

TESTS = Path(__file__).resolve().parent.parent
sys.path.append(str(TESTS / "support"))
CHECKPOINTS = TESTS.parent.parent / "shared/data/checkpoints"
TEXT = "He's  at 42\u00a0Café,\n\t<s>鯨🐋 the end"
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"a": [1, 2.5, None]}}}]
CALLS = [{"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}]


def gguf():
    from gguf_vocabularies import byte_level, sentence_pieces, write_gguf

    tensors = {"a": numpy.ones((2, 3), numpy.float32), "b": numpy.ones(4, numpy.float16)}
    common = {"tokenizer.chat_template": "<turn>", "general.name": "phi3", "list": [1.5, 2.5]}
    vocabularies = [byte_level(pre) for pre in ["default", "llama-bpe", "gpt-4o"]]
    for keys in [{}, *vocabularies, sentence_pieces("llama"), sentence_pieces("gemma4")]:
        with tempfile.TemporaryDirectory() as folder:
            yield TEXT, write_gguf(Path(folder, "seed.gguf"), keys | common, tensors).read_bytes()


def safetensors():
    tensors = {"a": ("F32", 0, 16), "b": ("BF16", 16, 24), "c": ("I32", 24, 40)}
    header = {
        name: {"dtype": dtype, "shape": [2, 2], "data_offsets": ends}
        for name, (dtype, *ends) in tensors.items()
    }
    yield header | {"__metadata__": {"format": "pt"}}, "x" * 40


def template():
    sources = [
        "{% for m in messages %}{{ m.role | upper ~ m.content[1:] | trim }}{% endfor %}{{ tools | tojson }}"
    ]
    sources += [
        json.loads(path.read_text()).get("chat_template", "")
        for path in CHECKPOINTS.glob("*/tokenizer_config.json")
    ]
    for source in sources:
        yield source, {"tools": TOOLS, "bos_token": "<s>", "eos_token": "</s>"}, TEXT, {"tool_calls": CALLS}


def tokenizer():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT, "the other then"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=290,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    yield TEXT, model.getvalue()
    from synthetic import byte_characters

    split = {
        "type": "Split",
        "pattern": {"Regex": r"\p{L}+|\s+(?!\S)|\p{N}{1,3}"},
        "behavior": "Isolated",
        "invert": False,
    }
    steps = [
        split,
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "add_prefix_space": False},
    ]
    vocabulary = {piece: i for i, piece in enumerate([*byte_characters(), "th", "the"])}
    yield (
        TEXT,
        {
            "added_tokens": [{"id": 258, "content": "<s>", "special": True, "lstrip": True}],
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "decoder": {"type": "ByteLevel"},
            "model": {"type": "BPE", "merges": ["t h", ["th", "e"]], "vocab": vocabulary},
        },
    )


def request():
    common = {
        "model": "m",
        "n": 2,
        "seed": -1,
        "stop": ["a"],
        "logit_bias": {"5": 1},
        "top_p": 0.5,
        "reread": True,
    }
    messages = [
        {"role": "user", "content": [{"type": "text", "text": TEXT}]},
        {"role": "assistant", "tool_calls": CALLS},
    ]
    answer = '<think>Hm</think> So <tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'
    yield common | {"messages": messages, "tools": TOOLS, "stream_options": {"include_usage": True}}, answer
    yield (
        common | {"prompt": [[1, 2], TEXT], "echo": True, "logprobs": 2, "response_format": {"type": "text"}},
        answer,
    )
    for line in (TESTS.parent / "benchmarks/schemas.jsonl").read_text("utf-8").splitlines():
        schema = json.loads(line)["schema"]
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        yield (
            {"messages": messages, "tools": TOOLS, "tool_choice": "required", "response_format": form},
            schema,
        )


def office():
    table = r"\trowd\cellx1\cellx2\intbl a\cell 10{\super 6}\cell\row"
    yield rf"\ansicpg936 \'b5\'c6\u22612?\par {table}}}", '[<0]"$"#,##0.00_);yyyy-mm-dd h:mm;0%', "45356.6"
    yield [
        '<word><abstractNum abstractNumId="0"><lvl ilvl="0"><lvlText val="%1."/></lvl></abstractNum>'
        '<num numId="1"><abstractNumId val="0"/></num><p><pPr><numPr><numId val="1"/></numPr></pPr>'
        '<r><rPr><strike/></rPr><t>a</t><fldChar fldCharType="begin"/></r>'
        "<oMath><f><num><t>1</t></num></f></oMath></p>"
        '<tbl><tr><tc><tcPr><gridSpan val="2"/></tcPr><p><r><t>b</t></r></p></tc><tc/></tr>'
        "<tr><tc><tcPr><vMerge/></tcPr></tc></tr></tbl></word>"
    ]
    rows = "".join(
        f'<row><c r="A{n}" t="s"><v>0</v></c><c><v>{n}</v></c>'
        f'<c r="D{n}" t="str"><v>b</v></c><c><v>7</v></c></row>'
        for n in (1, 2, 3, 5)
    )
    yield [
        '<xl><sheets><sheet r:id="styles"/></sheets><si><t>a_x0041_</t></si>'
        '<cellXfs><xf numFmtId="14"/></cellXfs>'
        f'<sheetData>{rows}</sheetData><mergeCell ref="A1:B2"/></xl>'
    ]
    yield [
        '<ppt><sldIdLst><sldId r:id="styles"/></sldIdLst><cSld><spTree><sp><txBody><p><pPr lvl="1">'
        '<buAutoNum type="romanLc" startAt="4"/></pPr><r><t>a</t></r></p></txBody></sp>'
        "<f><graphic><graphicData>"
        '<chart r:id="styles"/><tbl><tr><tc rowSpan="2"/><tc hMerge="1"/></tr></tbl>'
        "</graphicData></graphic></f>"
        '</spTree></cSld><chart><plotArea><bar><ser><val><numLit><pt idx="0"><v>1</v></pt></numLit>'
        "</val></ser></bar></plotArea></chart></ppt>"
    ]
    cells = '<table-cell number-rows-spanned="2" value="-1"><p>1</p></table-cell><covered-table-cell/>'
    body = (
        '<list style-name="L"><list-item><p>a<note><note-body><p>b</p></note-body></note></p>'
        f'</list-item></list><table><table-row number-rows-repeated="2">{cells}</table-row></table>'
    )
    styles = '<list-style name="L"><l level="1" num-format="i" display-levels="2"/></list-style>'
    for kind in "text", "spreadsheet":
        yield [f"<d><automatic-styles>{styles}</automatic-styles><body><{kind}>{body}</{kind}></body></d>"]


def pdf():
    yield ["72 700 200 40 re S BT /F 10 Tf 80 720 Td (well-) Tj 90 0 Td (10) Tj 4 Ts (6) Tj (b) Tj ET"]
    from pdf_pages import LEDGER, grid, lines, table, text

    prose = lines(["the pump was checked and then set to work"] * 4, top=500)
    yield [table(LEDGER) + grid(LEDGER)]
    yield [table(LEDGER) + prose + prose.replace(" 60 ", " 280 ") + text(60, 400, "a = 1  # b", font="M")]


def web():
    page = (
        b"<style>.a{display:none}</style><ol start=7><li>10<sup>6</sup></ol><table><td rowspan=2>a<td><input>"
    )
    yield [b"\0" + page]
    yield [b"\2From: a@example.org\nSubject: =?gbk?b?tcY=?=\nContent-Type: text/html\n\n" + page]
    yield [b'\3{"cells":[{"cell_type":"code","source":["a"],"outputs":[{"data":{"text/html":["<p>b"]}}]}]}']
    yield [b'\4,a,,b\nc,d,e,d\n1,"2\n3",\xe9,4\n']


def as_bytes(part):
    if isinstance(part, dict):
        part = json.dumps(part, ensure_ascii=False, separators=(",", ":"))
    return part if isinstance(part, bytes) else part.encode()


for seeds in [gguf, safetensors, template, tokenizer, request, office, pdf, web]:
    folder = Path(sys.argv[1], seeds.__name__)
    folder.mkdir(parents=True, exist_ok=True)
    for index, parts in enumerate(seeds()):
        (folder / f"seed-{index}").write_bytes(b"\n====\n".join(map(as_bytes, parts)))
