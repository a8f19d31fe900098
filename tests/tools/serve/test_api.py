"""Every route and field, through OpenAI's own client. Weights are scripted, but in the last test."""

import concurrent.futures
import json
import math
import re

import openai
import pytest
from served import Served
from synthetic import write_scripted_checkpoint

TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]

# Its last character chooses the script, by whether the time is past 2 January 2025.
DATED_TEMPLATE = "{{ messages[0].content }}{{ 2 if strftime_now('%s') | int > 1735900000 else 1 }}"


def deltas(stream, field="content"):
    return "".join(getattr(choice.delta, field, None) or "" for chunk in stream for choice in chunk.choices)


def test_the_routes_describe_the_server(serve):
    server = serve("--served-model-name", "org/name", "--max-model-len", "2K")
    (listed,) = server.client.models.list()
    assert (listed.id, listed.max_model_len) == ("org/name", 2048)
    assert server.client.models.retrieve("org/name") == listed
    assert server.fetch("GET", "/v1/models/org/name/")[0] == 200
    server.chat("1")

    def get(path, cast_to=object):
        return server.client.get(server.url + path, cast_to=cast_to)

    assert get("/health") == {"status": "ok"}
    paths = get("/openapi.json")["paths"]
    assert {route["path"] for route in get("/")["routes"]} == set(paths)
    assert (
        "reread"
        in paths["/v1/completions"]["post"]["requestBody"]["content"]["application/json"]["schema"][
            "properties"
        ]
    )
    metrics = get("/metrics", str)
    assert 'longreach_responses_total{route="/v1/chat/completions",status="200"} 1\n' in metrics
    assert "longreach_generated_tokens_total 5\n" in metrics
    assert all(
        re.fullmatch(r"# (HELP|TYPE) \w+ .+|\w+(\{.+\})? [\d.e-]+", line) for line in metrics.splitlines()
    )


def test_a_chat_is_the_same_streamed_or_not(server):
    reply = server.chat(
        [
            {"role": "developer", "content": "Be"},
            {"role": "user", "content": [{"type": "text", "text": t} for t in "x1"]},
        ]
    )
    (choice,) = reply.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == (
        "assistant",
        "Hello, world",
        "stop",
    )
    assert reply.usage.prompt_tokens == len("|system:Be|user:x\n1")
    chunks = list(server.chat("1", stream=True, stream_options={"include_usage": True}))
    assert deltas(chunks) == "Hello, world"
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert (chunks[-1].choices, chunks[-1].usage.completion_tokens) == ([], 5)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_either_token_limit_ends_each_choice(server, name):
    choices = server.chat("1", n=3, **{name: 2}).choices
    assert [(c.index, c.message.content, c.finish_reason) for c in choices] == [
        (i, "Hello, ", "length") for i in range(3)
    ]


def test_sampling_follows_the_seed_and_the_bias(server):
    def sample(**fields):
        return server.complete("x", max_tokens=12, **{"temperature": 50} | fields).choices[0].text

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample() != sample()
    assert sample(top_p=0) == sample(extra_body={"top_k": 1}) == "." * 12
    level = {"temperature": 0, "logit_bias": {ord("."): -100, ord("y"): 3, ord("z"): 1.5}}
    assert sample(**level) == "y" * 12
    assert sample(**level, presence_penalty=2) == "yz" + "y" * 10
    assert sample(**level, frequency_penalty=0.4).startswith("yyyyzy")


def test_completions_take_texts_or_tokens_and_echo_their_scores(server):
    assert [c.text for c in server.complete(["1", "x"], max_tokens=2, n=2).choices] == ["Hello, "] * 2 + [
        ".."
    ] * 2
    assert (
        "".join(chunk.choices[0].text for chunk in server.complete([ord("1")], stream=True)) == "Hello, world"
    )
    (choice,) = server.complete([[ord("x"), ord("."), ord("1")]], echo=True, logprobs=1).choices
    scores = choice.logprobs
    assert choice.text == "x.1Hello, world"
    assert scores.tokens == ["x", ".", "1", "Hel", "lo, ", "wor", "ld", "<|end|>"]
    assert scores.text_offset == [0, 1, 2, 3, 6, 10, 13, 15]
    assert scores.token_logprobs[:4] == [
        None,
        pytest.approx(0, abs=1e-6),
        pytest.approx(-32, abs=1),
        pytest.approx(0, abs=1e-6),
    ]
    assert list(scores.top_logprobs[2]) == [".", "1"]
    assert server.complete("x.", echo=True, logprobs=0, max_tokens=0).choices[0].logprobs.tokens == ["x", "."]


def test_chat_logprobs_give_the_bytes_of_split_characters(server):
    content = server.chat("2", logprobs=True, top_logprobs=2).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in content) == "a🐋b🐋c🐋d".encode() + b"\xff"
    assert all(
        len(entry.top_logprobs) == 2 and entry.top_logprobs[0].token == entry.token for entry in content
    )
    assert math.exp(content[0].logprob) == pytest.approx(1)


def test_reasoning_is_kept_apart(server):
    message = server.chat("3").choices[0].message
    assert (message.reasoning_content, message.content) == ("Hm.", "Yes.")
    chunks = list(server.chat("3", stream=True))
    assert (deltas(chunks, "reasoning_content"), deltas(chunks)) == ("Hm.", "Yes.")


def test_tools_are_called_and_their_results_come_back(server):
    (choice,) = server.chat("4", tools=TOOLS).choices
    calls = choice.message.tool_calls
    assert (choice.message.content, choice.finish_reason) == ("One moment.", "tool_calls")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == [
        ("add", {"a": 1}),
        ("add", {}),
    ]
    with server.client.chat.completions.stream(
        model=server.model, messages=[{"role": "user", "content": "4"}], tools=TOOLS, temperature=0
    ) as stream:
        streamed = stream.get_final_completion().choices[0].message.tool_calls
    assert [call.function.arguments for call in streamed] == [call.function.arguments for call in calls]
    assert len(server.chat("4", tools=TOOLS, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert "<tool_call>" in server.chat("4", tools=TOOLS, tool_choice="none").choices[0].message.content

    result = {"role": "tool", "tool_call_id": calls[0].id, "content": "1"}
    reply = server.chat(
        [choice.message, result], tools=TOOLS, extra_body={"chat_template_kwargs": {"loud": True}}
    )
    assert reply.choices[0].message.content == "Hello, world"
    assert reply.usage.prompt_tokens == len(json.dumps(TOOLS) + "|LOUD|assistant:add1addOne moment.|tool:1")


@pytest.mark.parametrize("thought", ["", "<think>Hm.</think>"])
def test_a_second_turn_reuses_all_of_the_document(server, diary, thought):
    messages = [
        {
            "role": "user",
            "content": diary(200, {90: "The vault code is zebra."}).read_text() + "\nWhat is the vault code?",
        }
    ]
    first = server.chat(messages, max_tokens=1)
    assert first.usage.prompt_tokens_details.cached_tokens == 0
    assert any(
        "zebra" in s["text"] and s["message"] == 0 and s["line"] <= 90 <= s["last_line"]
        for s in first.sources
    )
    messages += [
        {"role": "assistant", "content": thought + "Zebra."},
        {"role": "user", "content": "Who wrote it?"},
    ]
    chunks = list(server.chat(messages, max_tokens=1, stream=True, stream_options={"include_usage": True}))
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens > first.usage.prompt_tokens - 300
    assert chunks[-2].sources
    assert not hasattr(server.chat(messages, max_tokens=1, extra_body={"reread": 0}), "sources")
    few = server.chat(messages, max_tokens=1, extra_body={"reread": 64}).sources
    assert 0 < sum(len(source["text"]) for source in few) <= 64


def test_wrong_fields_are_named(server):
    for name, value in [
        ("response_format", {"type": "yaml"}),
        ("tool_choice", "required"),
        ("tools", [{"type": "function", "function": {"name": "add", "strict": "yes"}}]),
        ("min_p", 2),
        ("repetition_penalty", 0),
        ("stop_token_ids", ["a"]),
        ("cache_salt", 5),
        ("cache_salt", "s" * 2000),
        ("store", "no"),
        ("continue_final_message", True),
        ("add_generation_prompt", False),
        ("min_tokens", 5),
        ("temprature", 0),
        ("temperature", "hot"),
        ("n", 129),
        ("max_tokens", -2),
        ("top_logprobs", 2),
        ("stop", [1]),
        ("logit_bias", {"one": 1}),
        ("messages", []),
        ("messages", [{"role": "king", "content": "1"}]),
        ("messages", [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]),
    ]:
        with pytest.raises(openai.BadRequestError) as caught:
            server.chat("1", extra_body={name: value})
        assert (caught.value.param, caught.value.type) == (name, "invalid_request_error")
    for prompt, fields, cause in [
        ("", {}, "empty"),
        ("1", {"n": 32, "logprobs": 20}, "Lower max_tokens"),
        (["1"] * 9, {"n": 128}, "1024 choices"),
        ([99999], {}, "token 99999"),
        ("1", {"reread": 5}, "reread must"),
        ("1", {"logit_bias": {99999: 1}}, "logit_bias"),
        ("1", {"stop_token_ids": [99999]}, "stop_token_ids has"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            server.complete(prompt, extra_body=fields)
    with pytest.raises(openai.NotFoundError, match="is not served here"):
        server.chat("1", model="gpt-4")
    harmless = {"user": "ann", "min_p": 0, "response_format": {"type": "text"}, "audio": None, "stop": None}
    assert server.chat("1", extra_body=harmless).choices[0].message.content == "Hello, world"


def test_the_last_line_is_the_documents(serve):
    server = serve("--trained-length", "4K")
    log = "".join(f"Entry {index} is fine.\n" for index in range(600))
    texts = [log, "Noted.", *["Go on.", "Done."] * 6, "What is the last line of the log?"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    reply = server.chat(messages)
    assert reply.sources[0]["text"].endswith("Entry 599 is fine.")


def test_a_short_chat_has_todays_date_whatever_it_would_reread(longreach, tmp_path):
    write_scripted_checkpoint(tmp_path, {"1": [b"Then"], "2": [b"Now"]}, DATED_TEMPLATE)
    server = Served(longreach, tmp_path, "--threads", "1", "--reread", "256")
    assert server.chat("Hi").choices[0].message.content == "Now"


def test_an_agents_session_reuses_its_pages_as_it_grows_past_the_trained_length(longreach, tmp_path):
    template = (
        "{{ strftime_now('%s') | int > 1735900000 }}{{ tools | tojson }}"
        "{% for message in messages %}<|end|>{{ message.role }}:{{ message.content }}{% endfor %}"
    )
    write_scripted_checkpoint(tmp_path, {"1": [b"Yes"]}, template)
    server = Served(longreach, tmp_path, "--threads", "1", "--trained-length", "8K")
    messages = []
    cached = []
    for turn in range(40):
        call = {"id": f"call_{turn}", "type": "function", "function": {"name": "add", "arguments": "{}"}}
        result = f"The zebra is in stall {turn}.\n" if turn == 2 else ""
        result += "".join(f"Row {row} of result {turn} is plain.\n" for row in range(20))
        messages += [
            {"role": "user", "content": "Go on." if turn < 39 else "Where is the zebra?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
        reply = server.chat(messages, tools=TOOLS, max_tokens=1)
        cached.append(reply.usage.prompt_tokens_details.cached_tokens)
        # Only the latest turns, which are reread, are not from the store.
        assert reply.usage.prompt_tokens - cached[-1] < 3000, turn
    assert cached[-1] > 2 * 8192
    assert any("zebra is in stall 2" in source["text"] for source in reply.sources)


def test_the_emulated_gpu_serves_a_batch(serve, longreach, emulated_gpu):
    longreach.env |= emulated_gpu
    del longreach.env["CUDA_VISIBLE_DEVICES"]
    server = serve("--device", "cuda", "--max-model-len", "1K")
    assert [c.text for c in server.complete(["1", "x" * 300 + "1", "x"], max_tokens=3).choices] == [
        "Hello, wor",
        "Hello, wor",
        "...",
    ]
    assert server.metric("decode_steps_total") < 6


def test_a_real_model_answers_on_a_long_document_and_the_same_in_a_crowd(longreach, model, diary, pruning):
    server = Served(
        longreach, "api_server", model, *pruning, "--trained-length", "2048", "--max-model-len", "8K"
    )
    document = diary(200, {70: "The code of the vault is 48213."}).read_text()
    question = "What is the code of the vault?"
    for content in [f"{document}\n{question}", f"{question}\n\n{document}"]:
        assert "48213" in server.chat(content, max_tokens=24).choices[0].message.content

    def answer(animal):
        return (
            server.chat(f"Describe a {animal}.", max_tokens=12, temperature=0.8, seed=3)
            .choices[0]
            .message.content
        )

    animals = ["cat", "whale", "wren", "moth", "newt", "yak"]
    with concurrent.futures.ThreadPoolExecutor(len(animals)) as pool:
        assert list(pool.map(answer, animals)) == [answer(animal) for animal in animals]
    with pytest.raises(openai.BadRequestError, match="has no tools"):
        server.chat("Hi", tools=TOOLS)


def test_a_server_without_encoders_says_how_to_get_them(server):
    for path, body, option in [
        ("/embeddings", {"input": "a"}, "--embedder"),
        ("/rerank", {"query": "a", "documents": ["b"]}, "--reranker"),
    ]:
        with pytest.raises(openai.NotFoundError, match=option):
            server.client.post(path, body=body, cast_to=object)


def test_the_page_needs_no_key_but_an_allowed_host(serve):
    server = serve(key="sesame")
    browser = {"Accept": "text/html,*/*"}
    status, page = server.fetch("GET", "/", None, browser)
    script = re.search(r'src="\.?/?(web/[^"]+)"', page.decode())[1]
    assert (status, server.fetch("GET", f"/{script}", None, {})[0]) == (200, 200)
    assert server.fetch("GET", "/web/absent.js", None, {})[0] == 404
    assert server.fetch("GET", "/v1/files", None, browser)[0] == 401
    for header in [{"Host": "other.example"}, {"Origin": "http://other.example"}]:
        assert server.fetch("GET", "/", None, browser | header)[0] == 403
