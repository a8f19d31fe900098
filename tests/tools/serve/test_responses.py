"""/v1/responses, through OpenAI's client, which checks each object and event against its types."""

import base64
import itertools
import json
import os
import re
import signal
import time

import openai
import pytest
from pictures import encoded, part, picture
from served import Served

ADD = {
    "type": "function",
    "name": "add",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
}
DAY = 24 * 3600


@pytest.fixture
def server(strict_server):
    return strict_server


@pytest.fixture
def stored(longreach):
    return longreach.saved.parent / "responses"


def respond(server, given, **fields):
    return server.client.responses.create(
        **{"model": server.model, "input": given, "temperature": 0} | fields
    )


def prompt_tokens(server, messages):
    return server.chat(messages, max_tokens=1).usage.prompt_tokens


def turns(*texts):
    return [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]


def test_a_response_is_made_stored_and_deleted(server, stored):
    made = respond(server, "1", instructions="Be brief.", metadata={"run": "7"})
    assert (made.output_text, made.status, made.metadata) == ("Hello, world", "completed", {"run": "7"})
    usage = server.chat([{"role": "system", "content": "Be brief."}, *turns("1")]).usage
    assert (made.usage.input_tokens, made.usage.output_tokens) == (
        usage.prompt_tokens,
        usage.completion_tokens,
    )
    assert server.client.responses.retrieve(made.id) == made
    (item,) = server.client.responses.input_items.list(made.id)
    assert (item.role, item.content[0].text) == ("user", "1")
    server.client.responses.delete(made.id)
    assert list(stored.iterdir()) == []
    for use in [server.client.responses.retrieve, server.client.responses.delete]:
        with pytest.raises(openai.NotFoundError):
            use(made.id)


def test_events_add_up_to_the_response(server):
    for cue, kinds in [
        ("2", ["message"]),
        ("3", ["reasoning", "message"]),
        ("4", ["message", *["function_call"] * 2]),
    ]:
        with server.client.responses.stream(model=server.model, input=cue, tools=[ADD]) as stream:
            events = list(stream)
            whole = stream.get_final_response()
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [item.type for item in whole.output] == kinds
        said = server.chat(cue, tools=[{"type": "function", "function": ADD}]).choices[0].message
        for kind, expected in [
            ("output_text", said.content),
            ("reasoning_text", getattr(said, "reasoning_content", "")),
            ("function_call_arguments", "".join(call.function.arguments for call in said.tool_calls or [])),
        ]:
            assert (
                "".join(event.delta for event in events if event.type == f"response.{kind}.delta") == expected
            )
        assert whole.output_text == said.content == respond(server, cue, tools=[ADD]).output_text
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert done == server.client.responses.retrieve(whole.id).output
        assert (whole.usage.output_tokens_details.reasoning_tokens > 0) == ("reasoning" in kinds)


def test_a_cut_answer_is_incomplete(server):
    cut = respond(server, "1", max_output_tokens=2)
    assert (cut.output_text, cut.status, cut.output[0].status) == ("Hello, ", "incomplete", "incomplete")
    *_, last = respond(server, "1", max_output_tokens=2, stream=True)
    assert (last.type, last.response.incomplete_details.reason) == (
        "response.incomplete",
        "max_output_tokens",
    )


def test_calls_and_their_outputs_reach_the_template_as_in_a_chat(server):
    first = respond(server, "4", tools=[ADD], parallel_tool_calls=False)
    _, call = first.output
    assert (call.name, json.loads(call.arguments)) == ("add", {"a": 1})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "It is 1"}
    function = {"name": "add", "arguments": call.arguments}
    calls = [{"id": call.call_id, "type": "function", "function": function}]
    chat = [*turns("4"), {"role": "assistant", "content": first.output_text, "tool_calls": calls}]
    expected = prompt_tokens(
        server, [*chat, {"role": "tool", "tool_call_id": call.call_id, "content": "It is 1"}]
    )
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    for second in [
        respond(server, [result], previous_response_id=first.id),
        respond(server, [*turns("4"), *first.output, result]),
        respond(server, [*turns("4"), *references, result]),
    ]:
        assert (second.output_text, second.usage.input_tokens) == ("Hello, world", expected)
    listed = server.client.responses.input_items.list(second.id, order="asc", limit=1)
    assert [item.type for item in listed] == ["message", "message", "function_call", "function_call_output"]


def test_an_earlier_call_reaches_the_template_with_every_digit(server):
    def tokens(number):
        call = {
            "type": "function_call",
            "call_id": "1",
            "name": "add",
            "arguments": json.dumps({"a": number}),
        }
        result = {"type": "function_call_output", "call_id": "1", "output": "It is 1"}
        return respond(server, [*turns("4"), call, result]).usage.input_tokens

    assert tokens(10**60) - tokens(10**19) == 41


def test_items_that_share_an_id_are_each_listed_once(server):
    made = respond(server, [item | {"id": "same"} for item in turns("a", "b", "1")])
    listed = itertools.islice(server.client.responses.input_items.list(made.id, order="asc", limit=1), 5)
    assert [item.content[0].text for item in listed] == ["a", "b", "1"]


def test_large_responses_are_loaded_in_turn(server):
    made = respond(server, "1", metadata={"notes": "x" * (4 << 20)})
    before = server.peak_bytes()
    asking = [server.send("GET", f"/v1/responses/{made.id}/input_items") for _ in range(32)]
    assert {connection.getresponse().status for connection in asking} == {200}
    assert server.peak_bytes() - before < 32 << 20


def test_a_chain_outlives_a_kill_and_takes_linear_room(serve, stored):
    server, last, said = serve(), openai.omit, []
    for turn in range(6):
        said += [f"{turn}" * 120 + "1", "Hello, world"]
        last = respond(server, said[-2], previous_response_id=last, instructions="Only now.").id
    sizes = [path.stat().st_size for path in stored.iterdir()]
    assert (len(sizes), max(sizes) - min(sizes) < 100) == (6, True)
    server.stop(signal.SIGKILL)
    server = serve()
    more = respond(server, "1", previous_response_id=last, max_output_tokens=1)
    assert more.usage.input_tokens == prompt_tokens(server, turns(*said, "1"))
    server.client.responses.delete(last)
    with pytest.raises(openai.NotFoundError, match=f"{last}.*whole conversation"):
        respond(server, "1", previous_response_id=more.id)


def test_a_response_expires_unless_its_chain_is_used(serve, stored):
    server = serve()
    idle, root = (respond(server, "1").id for _ in range(2))
    tip = respond(server, "1", previous_response_id=root).id

    def pass_days(days):
        for path in stored.iterdir():
            os.utime(path, (time.time(), path.stat().st_mtime - days * DAY))

    pass_days(29)
    server = serve()
    assert idle in {path.stem for path in stored.iterdir()}
    newest = respond(server, "1", previous_response_id=tip).id
    pass_days(2)
    respond(serve(), "1", store=False)
    assert {path.stem for path in stored.iterdir()} == {root, tip, newest}


def test_a_damaged_response_loses_only_itself(server, stored):
    damaged, sound = (respond(server, "1").id for _ in range(2))
    path = stored / f"{damaged}.response"
    path.write_bytes(path.read_bytes().replace(b"Hello", b"Jello"))
    with pytest.raises(openai.InternalServerError, match="damaged"):
        respond(server, "1", previous_response_id=damaged)
    assert respond(server, "1", previous_response_id=sound).output_text == "Hello, world"


def test_nothing_is_kept_that_was_not_to_be(serve, tmp_path):
    secret = "The secret. " * 50 + "1"
    server = serve()
    with pytest.raises(openai.NotFoundError):
        respond(server, "1", previous_response_id=respond(server, secret, store=False).id)
    forgetful = serve("--no-store", "--max-body", "4K")
    ids = [respond(forgetful, secret).id for _ in range(8)]
    assert respond(forgetful, "1", previous_response_id=ids[-1]).usage.input_tokens > len(secret)
    with pytest.raises(openai.NotFoundError):
        forgetful.client.responses.retrieve(ids[0])
    assert not any(b"The secret." in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_store_that_fails_costs_the_record_and_not_the_answer(server, stored):
    stored.parent.mkdir(parents=True, exist_ok=True)
    stored.write_text("A file stands in the folder's way.")
    made = respond(server, "1")
    assert (made.output_text, made.store) == ("Hello, world", False)
    assert "not stored" in made.warnings[0]


def test_a_salted_response_goes_on_only_under_its_salt(server, stored):
    first = respond(server, "1", extra_body={"cache_salt": "pepper"})
    assert respond(
        server, "1", previous_response_id=first.id, extra_body={"cache_salt": "pepper"}
    ).output_text
    for fields in [{}, {"cache_salt": "other"}]:
        with pytest.raises(openai.BadRequestError, match="cache_salt"):
            respond(server, "1", previous_response_id=first.id, extra_body=fields)
    assert not any(b"pepper" in path.read_bytes() for path in stored.iterdir())


def test_files_are_cited_and_their_text_is_not_stored_again(server, stored):
    file = server.upload("greeting.txt", b"The walrus said Hello, world to the crew.")
    inline = {
        "type": "input_file",
        "filename": "b.txt",
        "file_data": base64.b64encode(b"The walrus slept.").decode(),
    }
    content = [
        {"type": "input_file", "file_id": file.id},
        inline,
        {"type": "input_text", "text": "What did the walrus say? 1"},
    ]
    made = respond(server, [{"role": "user", "content": content}], max_output_tokens=4)
    assert {(source["file_id"], source["file"]) for source in made.sources} == {
        (file.id, "greeting.txt"),
        (None, "b.txt"),
    }
    (citation,) = made.output[0].content[0].annotations
    assert (citation.type, citation.file_id, citation.filename) == ("file_citation", file.id, "greeting.txt")
    assert citation.index == len(made.output_text)
    assert respond(server, "And then?", previous_response_id=made.id, max_output_tokens=1).sources
    assert not any(b"to the crew" in path.read_bytes() for path in stored.iterdir())


def test_images_are_seen_as_in_a_chat(longreach, tiny_vision_model):
    server = Served(longreach, tiny_vision_model, "--threads", "1", strict=True)
    image = encoded(picture(1))
    expected = server.chat([{"role": "user", "content": [part(image, detail="low")]}], max_tokens=8)
    for source in [
        {"image_url": part(image)["image_url"]["url"]},
        {"file_id": server.upload("a.png", image, "vision").id},
    ]:
        content = [{"type": "input_image", "detail": "low", **source}]
        made = respond(server, [{"role": "user", "content": content}], max_output_tokens=8)
        assert made.output_text == expected.choices[0].message.content
        assert made.usage.input_tokens == expected.usage.prompt_tokens


def test_errors_name_the_field_that_was_sent(server):
    def user(**content):
        return {"input": [{"role": "user", "content": [content]}]}

    for fields, param, cause in [
        ({"input": None}, "input", "missing"),
        ({"input": 7}, "input", "a string or an array"),
        (
            {"input": [*turns("1"), {"type": "web_search_call"}], "instructions": "x"},
            "input",
            "index 1, .*web_search_call",
        ),
        (user(type="input_audio"), "input", "input_audio"),
        (user(type="input_file", file_url="a"), "input", "Upload the file"),
        (user(type="input_file"), "input", "^input: .*file_id"),
        (user(type="input_image", image_url="data:"), "input", "This model"),
        ({"tools": [{"type": "web_search"}]}, "tools", "built-in.*web_search"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "file_search"),
        ({"max_output_tokens": 0}, "max_output_tokens", "^max_output_tokens: "),
        ({"text": {"format": {"type": "yaml"}}}, "text.format", "^text.format"),
        ({"reasoning": {"effort": 3}}, "reasoning.effort", "^reasoning.effort: "),
        ({"background": True}, "background", "false"),
        ({"conversation": "conv_1"}, "conversation", "not supported"),
        ({"include": ["message.output_text.logprobs"]}, "include", "log-prob"),
        ({"metadata": {"a": 1}}, "metadata", "strings"),
        ({"messages": turns("1")}, "messages", "not supported"),
    ]:
        with pytest.raises(openai.BadRequestError) as caught:
            respond(server, "1", extra_body=fields)
        assert caught.value.param == param
        assert re.search(cause, caught.value.body["message"])


def test_a_stream_that_fails_ends_with_an_error_event(serve):
    server = serve("--drain", "0")
    stream = respond(server, "0", stream=True, max_output_tokens=30000, extra_body={"ignore_eos": True})
    assert next(stream).type == "response.created"
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(openai.APIError, match="shutting down"):
        list(stream)
