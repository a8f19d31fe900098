"""Constrained decoding. Random weights try all that a grammar allows, and jsonschema or Pydantic judges."""

import datetime
import enum
import json
import random
import re
import uuid
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import openai
import pydantic
import pytest
from served import Served
from synthetic import VOCABULARY, write_config, write_tokenizer, write_weights

CASES = (Path(__file__).parents[3] / "benchmarks/schemas.jsonl").read_text("utf-8").splitlines()
SCHEMAS = [json.loads(line)["schema"] for line in CASES]
PLAIN = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}assistant:"
# Tokens that span several parts of a grammar, or half a character.
PIECES = [b'{"', b'":', b'",', b'"}', b'": "', b"\\u", b"\\ud83d", "中".encode(), b"\xe4\xb8", b"12", b"\n  "]
PADDING = 7
# These end strings, arrays and objects soon.
CLOSERS = {ord('"'): 3.5, ord("]"): 2, ord("}"): 2}


def write_model(folder, template=PLAIN, pieces=PIECES, controls=()):
    """Gives the id of each piece and control token."""
    controls = [*controls, "</s>"]
    ids = {item: token for token, item in enumerate([*pieces, *controls], VOCABULARY)}
    size = VOCABULARY + len(ids) + PADDING
    write_config(folder, size, eos_token_id=ids["</s>"], max_position_embeddings=8192)
    write_tokenizer(folder, pieces, controls)
    rng = random.Random(1)
    # The layers do nothing, and every token is about as likely as any other.
    write_weights(
        folder,
        lambda name, rows, cols: [0 if "layers" in name else rng.gauss(0, 0.05) for _ in range(rows * cols)],
        size,
    )
    (folder / "tokenizer_config.json").write_text('{"bos_token": "", "eos_token": "</s>"}')
    (folder / "chat_template.jinja").write_text(template)
    return ids


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    write_model(folder)
    return folder


@pytest.fixture
def server(longreach, random_model):
    return Served(longreach, random_model, "--threads", "1", "--no-store")


def of_schema(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": strict}}


def sample(server, question="Well?", n=4, **fields):
    return server.chat(question, **{"n": n, "temperature": 1, "seed": 1, "logit_bias": CLOSERS} | fields)


def validate(text, schema):
    value = json.loads(text)
    json.dumps(value, ensure_ascii=False).encode()  # It fails for half a surrogate pair.
    jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())
    return value


def refusal(server, **fields):
    with pytest.raises(openai.BadRequestError) as caught:
        server.chat("Well?", **fields)
    return caught.value.body


TRICKY = [
    {"$defs": {"n": {"type": "integer"}}, "$ref": "#/$defs/n", "minimum": 5, "exclusiveMaximum": 7},
    {"type": "object", "required": ["a"], "additionalProperties": {"type": "boolean"}},
    {"properties": {"": {"const": 1}, "é": {"const": 2}}, "additionalProperties": {"type": "null"}},
    {"type": "string", "enum": ["a", "bbb", 3, 'q"\n/'], "minLength": 2},
    {"const": {"a": [0.1, None, {}], "b": []}},
    {"type": "string", "pattern": r'^("|\\|\n|[^\x00-\x7f]){2,4}$'},
    {"type": "string", "minLength": 1, "maxLength": 2},
    {"type": "string", "pattern": "^[ab]{35,70}[bc]{0,40}$"},
    {"type": "integer", "anyOf": [{"maximum": -1000}, {"multipleOf": 7, "minimum": 1}]},
    {"type": "array", "prefixItems": [{"type": "null"}, False], "items": {"type": "string"}},
    {"type": "object", "patternProperties": {"^x": {"type": "boolean"}}, "additionalProperties": False},
    {"oneOf": [{"required": ["a"], "properties": {"a": True}}, {"required": ["b"], "properties": {"b": {}}}]},
    {"type": ["object", "null"], "properties": {"a": {"$ref": "#"}}, "required": ["a"]},
    # Zod's optional item, and its way with formats.
    {"type": "array", "items": {"anyOf": [{"not": {}}, {"type": "null"}]}, "minItems": 1},
    {"type": "string", "format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@\w+\.\w+$", "maxLength": 254},
    {"type": "string", "format": "date", "pattern": r"^20\d\d-\d\d-3\d$"},
    {"oneOf": [{"oneOf": [{"const": 1}, {"type": "null"}]}, {"anyOf": [{"const": 2}, {"type": "boolean"}]}]},
]


def test_every_answer_keeps_to_its_schema(server):
    for i, schema in enumerate(SCHEMAS + TRICKY):
        # With top_p or top_k, a token is picked in another way.
        cut = [{}, {"top_p": 0.95}, {"extra_body": {"top_k": 50}}][i % 3]
        for choice in sample(server, response_format=of_schema(schema), **cut).choices:
            assert choice.finish_reason == "stop"
            assert "\ufffd" not in choice.message.content
            validate(choice.message.content, schema)
    assert "XGrammar" not in server.logged()


def test_a_long_string_is_closed_at_its_limit(server):
    schema = {"anyOf": [{"type": "string", "minLength": 40, "maxLength": most} for most in (80, 100)]}
    reply = sample(server, n=8, response_format=of_schema(schema), logit_bias={ord('"'): -100, ord("\\"): 2})
    assert max(len(validate(choice.message.content, schema)) for choice in reply.choices) > 80


def test_json_mode_streams_an_object_with_logprobs(server):
    fields = {
        "response_format": {"type": "json_object"},
        "logprobs": True,
        "extra_body": {"ignore_eos": True},
    }
    whole = [choice.message.content for choice in sample(server, **fields).choices]
    streamed = [""] * 4
    for chunk in sample(server, stream=True, **fields):
        for choice in chunk.choices:
            streamed[choice.index] += choice.delta.content or ""
            assert all(token.logprob < -3 for token in choice.logprobs.content)  # Before the mask.
    assert streamed == whole
    assert any(validate(text, {"type": "object"}) for text in whole)


class Colour(enum.Enum):
    RED = "红"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(9, ge=1, le=9, description="Those left")


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friend: "Dog | None" = None


class Owner(pydantic.BaseModel):
    name: Annotated[str, pydantic.StringConstraints(pattern=r"^[A-Z][a-z]*$", min_length=3, max_length=5)]
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]]
    colour: Colour = pydantic.Field(description="Of the door")
    born: datetime.date
    seen: datetime.datetime
    away: datetime.timedelta
    key: uuid.UUID
    site: pydantic.AnyUrl
    host: pydantic.IPvAnyAddress
    pair: tuple[bool, float]


def test_the_client_parses_a_pydantic_model(server):
    messages = [{"role": "user", "content": "Who?"}]
    reply = server.client.chat.completions.parse(
        model=server.model, messages=messages, response_format=Owner, n=8, temperature=1, seed=1
    )
    assert len({choice.message.parsed.born for choice in reply.choices}) == 8
    with pytest.raises(openai.LengthFinishReasonError):
        server.client.chat.completions.parse(
            model=server.model, messages=messages, response_format=Owner, max_tokens=9
        )


def test_a_model_can_neither_pad_nor_stop_early(server):
    eager = {ord(" "): 100, ord("\n"): 100, ord("\t"): 100, ord("7"): 90, VOCABULARY + len(PIECES): 100}
    schema = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    reply = server.chat(
        "Well?",
        response_format=of_schema(schema),
        logit_bias=eager,
        extra_body={"stop_token_ids": [ord("\n")]},
    )
    validate(reply.choices[0].message.content, schema)


def test_vllms_fields(server):
    def answers(**fields):
        return {choice.message.content for choice in sample(server, n=12, extra_body=fields).choices}

    assert answers(guided_choice=["yes", "不是"]) == {"yes", "不是"}
    regex = r"(ab|\d){2,3}\.x?"
    assert all(re.fullmatch(regex, text) for text in answers(structured_outputs={"regex": regex}))
    assert answers(guided_json='{"type": "boolean"}') == {"true", "false"}
    text = server.complete("1 + 1 =", extra_body={"guided_regex": " 2"}).choices[0].text
    assert text == " 2"
    both = refusal(server, response_format={"type": "json_object"}, extra_body={"guided_regex": "a"})
    assert "one format" in both["message"]


UNENFORCEABLE = {
    "uniqueItems": {"type": "array", "items": {"type": "null"}, "uniqueItems": True},
    "not": {"type": "boolean", "not": {"const": True}},
    "oneOf": {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    "pattern": {"type": "string", "pattern": "^.(?=a)."},
    "format": {"type": "string", "format": "iban"},
    "multipleOf": {"type": "integer", "multipleOf": 1009},
    "minProperties": {"type": "object", "minProperties": 2},
    "maxLength": {"type": "string", "pattern": "^a+b+$", "maxLength": 5000},
}


def test_what_cannot_be_enforced_is_refused_or_warned_of(server):
    for keyword, part in UNENFORCEABLE.items():
        schema = {"type": "object", "properties": {"a": part}, "required": ["a"]}
        clause = f"#/properties/a/{keyword} cannot be enforced"
        error = refusal(server, response_format=of_schema(schema))
        assert (clause in error["message"], error["param"]) == (True, "response_format")
        reply = sample(server, n=1, response_format=of_schema(schema, strict=False))
        assert clause in reply.warnings[0]
        assert "a" in json.loads(reply.choices[0].message.content)


def test_bad_schemas_are_named(server):
    chain = {f"d{i}": {"items": {"$ref": f"#/$defs/d{i + 1}"}} for i in range(1000)}
    choices = [{"anyOf": [{"minimum": i}, {"maximum": -i}]} for i in range(60)]
    for message, schema in {
        "#/type must be object": {"type": "float"},
        "#/required cannot be this boolean": {"type": "object", "required": True},
        "#/$ref points at nothing": {"$ref": "#/$defs/gone"},
        "#/enum/1 has a number of over 64 bits": {"enum": [1, {"id": [2**64 + 1]}]},
        "must point into this schema": {"$ref": "other.json"},
        "refers to itself": {"$ref": "#"},
        "no value satisfies it": {"type": "integer", "minimum": 0.2, "maximum": 0.8},
        "no value satisfies": {
            "properties": {"a": {"items": {"$ref": "#"}, "minItems": 1}},
            "required": ["a"],
        },
        "nest over 256 deep": {"$defs": chain, "$ref": "#/$defs/d0"},
        "too large": {"type": "null", "allOf": choices},
        "over 2048 alternatives": {"enum": list(range(2049))},
        "over 256 optional": {"properties": {f"p{i}": {} for i in range(257)}},
        "over 512 KiB": {"description": "a" * 600_000},
    }.items():
        assert message in refusal(server, response_format=of_schema(schema))["message"]
    prefilled = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "{"}]
    assert (
        "continue_final_message"
        in refusal(server, messages=prefilled, response_format={"type": "json_object"})["message"]
    )


RAIN = {
    "$defs": {"Code": {"type": "string", "enum": ["7", "true"]}},
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "code": {"$ref": "#/$defs/Code"},
        "note": {"type": "string", "minLength": 2, "maxLength": 9},
        "days": {"type": "array", "items": {"type": "integer", "minimum": 1}, "maxItems": 2},
        "at: where": {"type": "object", "additionalProperties": {"type": "string"}, "maxProperties": 1},
    },
    "required": ["city", "code", "days"],
    "additionalProperties": False,
}
PARAMETERS = {"rain": RAIN, "now": {"type": "object", "additionalProperties": False}}
TOOLS = [
    {"type": "function", "function": {"name": "rain", "strict": True, "parameters": RAIN}},
    {"type": "function", "function": {"name": "now", "strict": True}},
]
TAGS = [b"<think>", b"</think>", b"<tool_call>", b"</tool_call>", b"\n</parameter>"]
# For each form of call: its control tokens, what its template mentions, and how that opens an answer.
FORMS = {
    "harmony": (
        ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"],
        "",
        "<|start|>assistant",
    ),
    "gemma": (["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>'], "", ""),
    "mistral": (["[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"], "", ""),
    "xml": ([], "<tool_call><parameter=", "<think>"),
    "blocks": ([], "<tool_call></think>", ""),
    "list": (["<|tool_call|>", "<|/tool_call|>"], "", ""),
}


def calls_in(choice):
    calls = choice.message.tool_calls or []
    for call in calls:
        validate(call.function.arguments, PARAMETERS[call.function.name])
    assert choice.finish_reason == ("tool_calls" if calls else "stop")
    return [call.function.name for call in calls]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_calls_and_answers_after_its_reasoning(longreach, tmp_path, form):
    controls, mentioned, opening = FORMS[form]
    template = f"{{# tools {mentioned} {' '.join(controls)} #}}{PLAIN}{opening}"
    ids = write_model(tmp_path, template, TAGS, controls)
    server = Served(longreach, tmp_path, "--threads", "1", "--no-store")
    bias = CLOSERS | dict.fromkeys(ids.values(), 3.5)

    def choices(**fields):
        return sample(server, n=8, logit_bias=bias, **fields).choices

    required = choices(tools=TOOLS, tool_choice="required")
    assert {name for choice in required for name in calls_in(choice)} == {"rain", "now"}
    assert all(choice.message.tool_calls and not choice.message.content for choice in required)
    named = choices(tools=TOOLS, tool_choice={"type": "function", "function": {"name": "rain"}})
    assert [calls_in(choice) for choice in named] == [["rain"]] * 8
    free = [calls_in(choice) for choice in choices(tools=TOOLS, parallel_tool_calls=False)]
    assert {len(names) for names in free} == {0, 1}

    answers = choices(response_format=of_schema(RAIN))
    for choice in answers:
        validate(choice.message.content, RAIN)
    assert any(hasattr(choice.message, "reasoning_content") for choice in answers) == (form != "list")


def test_a_call_can_be_forced_from_a_template_without_tools(server):
    only = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": TOOLS[:1]}}
    reply = sample(server, tools=TOOLS, tool_choice=only, parallel_tool_calls=False)
    assert [calls_in(choice) for choice in reply.choices] == [["rain"]] * 4
    assert reply.usage.prompt_tokens > len(json.dumps(RAIN, separators=(",", ":")))  # It is told of them.
    assert "has no tools" in refusal(server, tools=TOOLS)["message"]
    missing = {"type": "function", "function": {"name": "snow"}}
    assert refusal(server, tools=TOOLS, tool_choice=missing)["param"] == "tool_choice"


SMALL = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}


def test_a_long_prompt_is_searched_or_surveyed_and_stays_stored(longreach, random_model, diary):
    server = Served(longreach, random_model, "--threads", "1", "--trained-length", "1024")
    question = diary(100, {50: "The vault code is zebra."}).read_text() + "\n\nWhat is the vault code?"
    server.chat(question, max_tokens=1)
    reply = server.chat(question, response_format=of_schema(SMALL))
    validate(reply.choices[0].message.content, SMALL)
    assert any("zebra" in source["text"] for source in reply.sources)
    assert not any("schema" in source["text"] for source in reply.sources)
    assert reply.usage.prompt_tokens_details.cached_tokens > len(question) - 512
    surveyed = server.chat(question, response_format=of_schema(SMALL), extra_body={"whole": True})
    validate(surveyed.choices[0].message.content, SMALL)
    assert surveyed.coverage["sections"] > 1


def test_ask_and_chat_print_only_json_and_fail_if_it_is_cut(longreach, random_model, diary, tmp_path):
    schema = tmp_path / "schema.json"
    # Its rows would be taken for a loop.
    rows = {"type": "array", "items": {"const": "the same row"}, "minItems": 60, "maxItems": 60}
    schema.write_text(json.dumps(rows))
    options = ["-m", random_model, "--threads", "1", "--json-schema", schema]
    ask = ["ask", diary(100, {}), *options, "-q", "What happened?"]
    result = longreach.run(*ask, "--reread", "256")
    validate(result.stdout, rows)
    assert "diary" in result.stderr
    validate(longreach.run("chat", *options, input="Well?\n").stdout, rows)

    cut = longreach.run(*ask, "--max-tokens", "9", status=1)
    assert "error: the JSON of 1 answer is incomplete" in cut.stderr
    schema.write_text('{"type": "array", "uniqueItems": true}')
    assert "schema.json: Cannot use the schema: #/uniqueItems" in longreach.error(*ask, status=2)
    schema.write_text('{"type":\n}')
    assert "not valid JSON at line 2" in longreach.error(*ask, status=2)


def test_responses_are_parsed_and_call_what_they_must(server):
    class Verdict(pydantic.BaseModel):
        mood: Literal["calm", "cross"]
        sure: bool

    asked = {"model": server.model, "input": "Well?", "temperature": 1, "extra_body": {"seed": 1}}
    parsed = server.client.responses.parse(text_format=Verdict, **asked).output_parsed
    assert isinstance(parsed, Verdict)
    with server.client.responses.stream(text_format=Verdict, **asked) as stream:
        assert stream.get_final_response().output_parsed == parsed

    tools = [openai.pydantic_function_tool(Verdict, name=name) for name in ["first", "second"]]
    second = {"type": "function", "name": "second"}
    for choice in [second, {"type": "allowed_tools", "mode": "required", "tools": [second]}]:
        made = server.client.responses.parse(
            tools=tools, tool_choice=choice, parallel_tool_calls=False, **asked
        )
        (call,) = made.output
        assert (call.name, type(call.parsed_arguments)) == ("second", Verdict)

    loose = {"type": "json_schema", "name": "a", "schema": {"type": "array", "uniqueItems": True}}
    made = server.client.responses.create(text={"format": loose}, max_output_tokens=1, **asked)
    assert "uniqueItems" in made.warnings[0]
