"""Requests as the clients of other servers send them."""

import json
import shutil

import openai
import pytest
from served import Served
from synthetic import write_scripted_checkpoint

COMPLETIONS = "/v1/completions"
# Every answer is the script of "1", unless the last message is continued.
TURNS = (
    "{{ reasoning_effort }}{{ verbosity }}{{ 'T' if enable_thinking }}"
    "{% for m in messages %}{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call.function.arguments }}{% endfor %}<|end|>{% endfor %}1"
)


@pytest.fixture(scope="module")
def turns_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turns")
    write_scripted_checkpoint(folder, {"1": [b"New"], "2": [b" and", b" on"]}, TURNS)
    return folder


@pytest.fixture
def turns(longreach, turns_model):
    return Served(longreach, turns_model, "--threads", "1", "--trained-length", "4K")


def content(reply):
    return reply.choices[0].message.content


def test_an_assistants_last_message_is_continued(turns, diary):
    for asked in ["Count.", diary(100).read_text() + "\nWhen did it rain?"]:
        messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": "1, 2"}]
        for fields in [{}, {"continue_final_message": True, "add_generation_prompt": False}]:
            assert content(turns.chat(messages, extra_body=fields)) == " and on"
    for fields in [{"continue_final_message": False}, {"add_generation_prompt": True}]:
        assert content(turns.chat(messages, extra_body=fields)) == "New"
    with pytest.raises(openai.BadRequestError, match="continue_final_message is true"):
        turns.chat(messages, extra_body={"continue_final_message": True, "add_generation_prompt": True})


def test_a_cut_off_call_is_text_and_efforts_reach_the_template(longreach, tmp_path):
    write_scripted_checkpoint(tmp_path, {}, "{# tools #}" + TURNS)
    server = Served(longreach, tmp_path, "--threads", "1")

    def tokens(messages, **fields):
        return server.chat(messages, max_tokens=1, extra_body=fields).usage.prompt_tokens

    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": "<|end|>'}}
    assert tokens([{"role": "assistant", "tool_calls": [call]}]) == len('{"a": "<|end|>|1')
    assert tokens("x", reasoning_effort="high", verbosity="low") == len("highlowTx|1")
    assert tokens("x", reasoning_effort="none") == len("nonex|1")
    assert tokens("x", reasoning_effort="low", chat_template_kwargs={"enable_thinking": False}) == len(
        "lowx|1"
    )


def test_minus_one_is_a_random_seed_and_no_limit(serve):
    server = serve("--max-tokens", "12", "--max-model-len", "300")
    assert len({server.complete("x", seed=-1, temperature=50).choices[0].text for _ in range(2)}) == 2
    assert server.complete("x", max_tokens=-1).usage.total_tokens == 300
    assert server.chat("x", max_completion_tokens=-1).usage.total_tokens == 300


def test_a_raw_prompt_has_control_tokens_and_one_start_token(longreach, scripted_model, tmp_path):
    folder = shutil.copytree(scripted_model, tmp_path / "model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<|end|>"}))
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<|end|>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<|end|>": {"ids": [tokenizer["added_tokens"][0]["id"]]}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    server = Served(longreach, folder, "--threads", "1")
    for prompt, tokens in [("a<|end|>b", 4), ("<|end|>ab", 3)]:
        reply = server.complete(prompt, max_tokens=0, echo=True)
        assert (reply.choices[0].text, reply.usage.prompt_tokens) == (prompt, tokens)


def test_a_lone_surrogate_is_a_replacement_character(server):
    body = rb'{"echo": true, "max_tokens": 0, "prompt": "\ud83d\ud83d\udc0b\uDC0B\\ud83d \ud83d"}'
    status, reply = server.fetch("POST", COMPLETIONS, body)
    assert (status, json.loads(reply)["choices"][0]["text"]) == (200, "\ufffd🐋\ufffd\\ud83d \ufffd")


def test_fields_that_change_nothing_are_ignored(server):
    fields = {"cache_prompt": True, "keep_alive": "5m", "prompt_cache_options": {"ttl": "30m"}}
    fields |= {"verbosity": "low", "reasoning_effort": "low"}
    assert content(server.chat("1", extra_body=fields)) == "Hello, world"
    assert server.complete("1", extra_body=fields).choices[0].text == "Hello, world"


def test_min_p_penalties_and_stop_tokens_are_honoured(server):
    def text(prompt, **fields):
        return server.complete(prompt, max_tokens=4, seed=1, extra_body=fields).choices[0].text

    assert text("x", temperature=50, min_p=0.9) == "...." != text("x", temperature=50)
    # A dot has a logit of 32, and the prompt has had one.
    for name in ["repetition_penalty", "repeat_penalty"]:
        assert text(".", logit_bias={ord("y"): 20}, **{name: 4}).startswith("y")
    assert text("1", stop_token_ids=[258]) == "Hello, "


def sample(server, **fields):
    body = server.fetch("POST", COMPLETIONS, {"prompt": "Once", "max_tokens": 24, "seed": 1} | fields)[1]
    return json.loads(body)["choices"][0]["text"]


def test_the_temperature_is_0_if_nothing_names_one(longreach, synthetic_model):
    server = Served(longreach, synthetic_model, "--threads", "1")
    assert sample(server) == sample(server, temperature=0) != sample(server, temperature=1)


def test_defaults_are_the_checkpoints_under_the_options(longreach, synthetic_model, tmp_path):
    folder = shutil.copytree(synthetic_model, tmp_path / "model")
    own = {"temperature": 0.5, "repetition_penalty": 3}
    (folder / "generation_config.json").write_text(json.dumps(own | {"do_sample": True}))
    for options, defaults in [
        ([], own),
        (["--temperature", "0", "--repetition-penalty", "5"], {"temperature": 0, "repetition_penalty": 5}),
    ]:
        server = Served(longreach, folder, "--threads", "1", *options)
        assert sample(server) == sample(server, **defaults)
        assert sample(server, temperature=2) != sample(server) != sample(server, repetition_penalty=1)


@pytest.mark.parametrize(
    ("hint", "form"), [("tools", "[{}]"), ("tools in <tool_call>", "<tool_call>\n{}\n</tool_call>")]
)
def test_a_template_that_prints_no_calls_gets_them_as_content(longreach, tmp_path, hint, form):
    shown = "Wait.\n" + form.format('{"name": "add", "arguments": {"a":1}}')
    template = f"{{# {hint} #}}{{{{ 1 if messages[0].content == {json.dumps(shown)} else 2 }}}}"
    write_scripted_checkpoint(tmp_path, {"1": [b"Seen"], "2": [b"Lost"]}, template)
    call = {"id": "a", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    messages = [
        {"role": "assistant", "content": "Wait.", "tool_calls": [call]},
        {"role": "tool", "content": "2"},
    ]
    assert content(Served(longreach, tmp_path, "--threads", "1").chat(messages)) == "Seen"
