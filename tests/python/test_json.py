"""Answers under a schema, from a model that would otherwise say noise."""

from typing import Literal

import jsonschema
import pydantic
import pytest

SCHEMA = {
    "type": "object",
    "properties": {"名": {"enum": ["水", "--ram"]}, "open": {"type": "boolean"}},
    "required": ["名", "open"],
    "additionalProperties": False,
}


class Wheel(pydantic.BaseModel):
    wood: Literal["oak", "elm"]


class Mill(pydantic.BaseModel):
    wheel: Wheel
    floors: int = pydantic.Field(ge=1, le=9)


def test_a_schema_holds_for_a_conversation_or_for_one_question(lr, babbler):
    conversation = lr.Conversation(babbler, json_schema=SCHEMA, threads=1)
    jsonschema.validate(conversation.ask("One?").parsed, SCHEMA)
    assert isinstance(conversation.stream("Two?", json_schema=Mill).answer.parsed.wheel, Wheel)
    jsonschema.validate(conversation.ask("Three?", temperature=1).parsed, SCHEMA)
    with pytest.raises(lr.Error, match="plain text"):
        _ = conversation.ask("Four?", json_schema=None, max_tokens=4).parsed


def test_a_batch_has_it_too(lr, babbler):
    answers = lr.ask_all(["One?", "Two?"], model=babbler, json_schema=Mill)
    assert [type(answer.parsed) for answer in answers] == [Mill, Mill]


def test_json_that_is_cut_does_not_pass_in_silence(lr, talk):
    with pytest.warns(lr.LongreachWarning, match="Raise `max_tokens`"):
        answer = talk.ask("Why?", json_schema=Mill, max_tokens=3)
    with pytest.raises(lr.Error, match="cut at 3 tokens"):
        _ = answer.parsed


def test_a_wrong_schema_is_refused_before_any_turn(lr, speaker, talk):
    with pytest.raises(lr.UsageError, match="^`json_schema`: .*#/type must be"):
        talk.ask("Why?", json_schema={"type": "nothing-known"})
    assert talk.questions == []
    with pytest.raises(TypeError, match="a dict or a Pydantic class, not str"):
        lr.Conversation(speaker, json_schema="schema.json")
