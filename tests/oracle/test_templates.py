"""Published chat templates, against transformers."""

import itertools
import json
import subprocess

import jinja2
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

CHECKPOINTS = [
    "Ministral-3-14B-Reasoning-2512",
    "Phi-3-mini-4k-instruct",
    "Phi-4-mini-instruct",
    "Qwen3-30B-A3B",
    "Qwen3.5-0.8B",
    "Qwen3.5-35B-A3B",
    "Qwen3.6-27B",
    "gemma-3-4b-it",
    "gemma-4-31B-it",
    "gemma-4-E2B-it",
    "gpt-oss-20b",
    "granite-3.1-moe",
]
PLACE = {"type": "object", "properties": {"lat": {"type": "number"}, "Alt": {}}, "required": ["lat"]}
PROPERTIES = {
    "city": {"type": "string", "description": "Such as 'Zürich' or <b>\"Rome\"</b>"},
    "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
    "days": {"type": "integer", "default": 3, "nullable": True},
    "exact": {"type": "boolean", "default": False},
    "tags": {"type": "array", "items": {"type": "string"}},
    "stops": {"type": "array", "items": PLACE},
    "mixed": {"type": "array", "items": {"type": ["string", "null"]}},
    "place": PLACE,
    "extra": {"type": "object"},
    "note": {"type": ["string", "null"]},
    "size": {"oneOf": [{"type": "string", "description": "A word"}, {"type": "number", "default": 1.5}]},
    "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["city", "days"]}
FUNCTIONS = [
    {"name": "forecast", "description": "The weather.\nIn brief.", "parameters": SCHEMA},
    {"name": "now", "description": "", "parameters": {"type": "object", "properties": {}}},
    {"name": "ping", "description": "Has no parameters"},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
ARGUMENTS = {
    "city": 'Zü"rich\n',
    "days": 2,
    "exact": True,
    "note": None,
    "tags": ["a", "b"],
    "place": {"lat": 1e-7, "Alt": [0.5, {"x": None}]},
}


def said(role, content, **fields):
    return {"role": role, "content": content} | fields


def call(name, arguments):
    return {"id": name.ljust(9, "0"), "type": "function", "function": {"name": name, "arguments": arguments}}


ASKED = said("user", " Will it rain  in 北京?\n")
CALLS = [call("forecast", ARGUMENTS), call("now", {})]
RESULTS = [said("tool", '{"rain": "yés"}\n', tool_call_id=each["id"]) for each in CALLS]
CALLED = [
    ASKED,
    said("assistant", "", tool_calls=CALLS[:1], reasoning_content="Hm.", thinking="Hm."),
    RESULTS[0],
]
CONVERSATIONS = [
    [ASKED],
    [ASKED, said("assistant", " No. ", reasoning_content="\nHm.\n"), said("user", "Sure?")],
    [ASKED, said("assistant", "<think>\nHm.\n</think>\n\n<|channel>thought\nSo.<channel|>No."), ASKED],
    [ASKED, said("system", "Later."), ASKED],
    CALLED,
    [*CALLED, said("assistant", "Yes."), ASKED],
    [ASKED, said("assistant", "One moment.", tool_calls=CALLS), *RESULTS],
    [ASKED, said("assistant", "", tool_calls=[call("now", '{"cut')]), RESULTS[1]],
]
SWITCHES = [{}, {"enable_thinking": False}, {"enable_thinking": True, "reasoning_effort": "high"}]


def render(source, messages, **variables):
    try:
        return render_jinja_template(
            [messages], chat_template=source, add_generation_prompt=True, **variables
        )[0][0]
    except (jinja2.TemplateError, TypeError):
        return None


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_template_writes_or_refuses_what_it_does_in_transformers(build_dir, published_template, name):
    file = published_template(name)
    cases = [
        {"messages": system + messages, "tools": tools, "bos_token": "<s>", "eos_token": "</s>"} | switch
        for system, messages, tools, switch in itertools.product(
            [[], [said("system", " Be brief.\n")]], CONVERSATIONS, [None, TOOLS], SWITCHES
        )
    ]
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    probe = build_dir / "tests/models/text/jinja/template_probe"
    output = subprocess.run([probe, file], input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout
    prompts = [json.loads(line) for line in output.splitlines()]
    assert prompts.count(None) < len(cases) * 0.6

    for case, prompt in zip(cases, prompts, strict=True):
        # transformers leaves it to the caller to put the tools where this template looks for them.
        if name == "Phi-4-mini-instruct" and case["tools"]:
            first, *rest = case["messages"]
            first, *rest = [first, *rest] if first["role"] == "system" else [said("system", ""), first, *rest]
            case["messages"] = [first | {"tools": json.dumps(FUNCTIONS, ensure_ascii=False)}, *rest]
        assert prompt == render(file.read_text(), **case), case
