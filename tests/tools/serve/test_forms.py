"""Each family's reasoning, calls and end of turn, under its published template and on scripted weights."""

import itertools
import json
import shutil

import pytest
from served import Served
from synthetic import VOCABULARY, write_config, write_tokenizer, write_weights

# It lets a token go on in another way the second time.
OPTIONS = ["--threads", "1", "--repetition-penalty", "2", "--max-tokens", "40"]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "rain", "parameters": SCHEMA}}]
ARGUMENTS = {"city": "7", "days": 2}
JSON = json.dumps(ARGUMENTS).encode()
LIST = b'[{"name": "rain", "arguments": %s}]' % JSON
XML = (
    b"\n<function=rain>\n<parameter=city>\n7\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n"
)
ANALYSIS = ["<|channel|>", b"analysis", "<|message|>", b"Hm.", "<|end|>", "<|start|>", b"assistant"]
THOUGHT = ["<|channel>", b"thought\nHm.\n", "<channel|>"]
GEMMA_CALL = ["<|tool_call>", b"call:rain{city:", '<|"|>', b"7", '<|"|>', b",days:2}", "<tool_call|>"]
HARMONY_CALL = [
    "<|channel|>",
    b"commentary to=functions.rain ",
    "<|constrain|>",
    b"json",
    "<|message|>",
    JSON,
]
GEMMA, HARMONY, MISTRAL = "gemma-4-31B-it", "gpt-oss-20b", "Ministral-3-14B-Reasoning-2512"


@pytest.fixture
def scripted(published_template, tmp_path):
    def write(name, script):
        """A model that says the script, whose strings are control tokens, and then dots. As with a GGUF
        file, only its template and its tokenizer tell which token ends a turn."""
        pieces = [item for item in script if isinstance(item, bytes)]
        controls = sorted({item for item in script if isinstance(item, str)} | {"</s>"})
        ids = {item: token for token, item in enumerate(pieces + controls, VOCABULARY)}
        # Each token of the script has a channel of its own. All others have the first.
        channels = {ids[item]: channel for channel, item in enumerate(dict.fromkeys(script), 1)}
        channels[ord(".")] = channels[ids[script[-1]]]
        successors = {}
        for before, token in itertools.pairwise([None, *map(ids.get, script), ord(".")]):
            successors.setdefault(channels.get(before, 0), []).append(token)

        def values_of(tensor, rows, cols):
            values = [0.0] * (rows * cols)
            if tensor == "model.embed_tokens.weight":
                for token in range(rows):
                    values[token * cols + channels.get(token, 0)] = 1.0
            if tensor == "lm_head.weight":
                for channel, tokens in successors.items():
                    for rank, token in enumerate(tokens):
                        values[token * cols + channel] = 4.0 - rank
            return values

        size = VOCABULARY + len(ids)
        write_config(tmp_path, size, eos_token_id=None, max_position_embeddings=4096)
        write_tokenizer(tmp_path, pieces, controls)
        write_weights(tmp_path, values_of, size)
        (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "", "eos_token": "</s>"}')
        shutil.copy(published_template(name), tmp_path)
        return ["-m", tmp_path, *OPTIONS]

    return write


CALLERS = {
    HARMONY: ("Hm.", None, [*ANALYSIS, *HARMONY_CALL, "<|call|>"]),
    GEMMA: ("Hm.", None, [*THOUGHT, *GEMMA_CALL, "<|tool_response>"]),
    MISTRAL: (
        "Hm.",
        "Wait.",
        [b"Hm.", "[/THINK]", b"Wait.", "[TOOL_CALLS]", b"rain", "[ARGS]", JSON, "</s>"],
    ),
    "Qwen3.6-27B": ("Hm.", None, [b"Hm.\n</think>\n\n", b"<tool_call>", XML, b"</tool_call>", "<|im_end|>"]),
    "granite-3.1-moe": (None, "Wait.", [b"Wait.", "<|tool_call|>", LIST, "<|end_of_text|>"]),
    "Phi-4-mini-instruct": (None, None, ["<|tool_call|>", LIST, "<|/tool_call|>", "<|end|>"]),
}


@pytest.mark.parametrize("name", CALLERS)
def test_a_call_comes_streamed_or_not_and_can_be_answered(longreach, scripted, name):
    reasoning, content, script = CALLERS[name]
    server = Served(longreach, *scripted(name, script))
    messages = [{"role": "user", "content": "Rain?"}]
    fields = {"tools": TOOLS, "reasoning_effort": "low"}
    reply = server.chat(messages, **fields)
    with server.client.chat.completions.stream(model=server.model, messages=messages, **fields) as stream:
        streamed = stream.get_final_completion()
    for choice in reply.choices[0], streamed.choices[0]:
        message = choice.message
        assert (message.model_extra.get("reasoning_content"), message.content or None) == (reasoning, content)
        (call,) = message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("rain", ARGUMENTS)
        assert choice.finish_reason == "tool_calls"
    assert reply.usage.completion_tokens == len(script)

    def prompt_tokens(**changes):
        message = reply.choices[0].message.model_dump(exclude_none=True) | changes
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "No"}
        return server.chat([*messages, message, result], max_tokens=1, **fields).usage.prompt_tokens

    assert prompt_tokens() > reply.usage.prompt_tokens + len("rain city days No")
    if reasoning and name != MISTRAL:
        assert prompt_tokens(reasoning_content="Hm. So.") == prompt_tokens() + len(" So.")


@pytest.mark.parametrize(
    ("name", "think", "script"),
    [
        (HARMONY, "on", [*ANALYSIS, "<|channel|>", b"final", "<|message|>", b"Yes.", "<|return|>"]),
        (HARMONY, "off", ["<|message|>", b"Yes.", "<|return|>"]),
        (GEMMA, "on", [*THOUGHT, b"Yes.", "<turn|>"]),
        (MISTRAL, "on", [b"Hm.", "[/THINK]", b"Yes.", "</s>"]),
        ("gemma-3-4b-it", "off", [b"Yes.", "<end_of_turn>"]),
    ],
)
def test_ask_and_chat_keep_reasoning_out_of_the_answer(longreach, scripted, name, think, script):
    model = [*scripted(name, script), "--think", think]
    records = longreach.json("ask", *model, "-q", "Well?") + longreach.json(
        "chat", *model, input="Well?\nSo?\n"
    )
    expected = ("Hm." if think == "on" else None, "Yes.")
    assert [(record["reasoning"], record["answer"]) for record in records] == [expected] * 3


@pytest.mark.parametrize(
    ("name", "script"),
    [
        (HARMONY, [*ANALYSIS, "<|channel|>", b"final", "<|message|>", b"Yes.", "<|return|>"]),
        (GEMMA, [*THOUGHT, b"Yes.", "<turn|>"]),
    ],
)
def test_a_long_result_of_a_tool_is_searched(longreach, scripted, diary, name, script):
    server = Served(longreach, *scripted(name, script))
    call = {"id": "1", "type": "function", "function": {"name": "rain", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "What is the vault code?"},
        {"role": "assistant", "tool_calls": [call]},
        {
            "role": "tool",
            "tool_call_id": "1",
            "content": diary(200, {90: "The vault code is zebra."}).read_text(),
        },
    ]
    reply = server.chat(messages, tools=TOOLS, reasoning_effort="low")
    assert any("zebra" in source["text"] and source["message"] == 2 for source in reply.sources)
    message = reply.choices[0].message
    assert (message.reasoning_content, message.content) == ("Hm.", "Yes.")


def test_a_message_in_harmony_is_continued_as_content(longreach, scripted):
    server = Served(
        longreach, *scripted(HARMONY, [b" it will", "<|end|>", "<|start|>", b"assistant", "<|return|>"])
    )
    reply = server.chat([{"role": "user", "content": "Rain?"}, {"role": "assistant", "content": "Yes,"}])
    assert reply.choices[0].message.content == " it will"
