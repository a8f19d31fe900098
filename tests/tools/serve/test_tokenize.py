"""/tokenize and /detokenize, against transformers."""

import openai
import pytest
import transformers
from served import Served
from synthetic import byte_characters, write_config, write_weights
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

TEMPLATE = "{{ tools | tojson }}{{ 'LOUD' if loud }}{% for one in messages %}<s>{{ one.content }}{% endfor %}"


def test_tokens_are_those_of_transformers(longreach, tmp_path):
    fast = Tokenizer(models.BPE({character: i for i, character in enumerate(byte_characters())}, []))
    fast.pre_tokenizer, fast.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    fast.add_special_tokens(["<s>"])
    fast.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    fast.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    write_config(tmp_path, 257, bos_token_id=256)
    write_weights(tmp_path, lambda _, rows, cols: [0.0] * (rows * cols), 257)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=fast, chat_template=TEMPLATE)
    server = Served(longreach, tmp_path, "--threads", "1")

    def post(path, **body):
        return server.client.post(server.url + path, body=body, cast_to=object)

    text = "Call me<s> 鲸 🐋"
    found = post("/tokenize", model=server.model, prompt=text, return_token_strs=True)
    assert (found["tokens"], found["count"]) == (tokenizer.encode(text), len(found["token_strs"]))
    assert found["token_strs"][7:11] == ["e", "<s>", " ", r"bytes:\xe9"]
    assert found["max_model_len"] == server.client.models.retrieve(server.model).max_model_len
    assert post("/detokenize", tokens=found["tokens"]) == {"prompt": f"<s>{text}"}
    assert post("/detokenize", tokens=[97] * 300_000) == {"prompt": "a" * 300_000}
    for text in ["ab", "<s>ab"]:
        found = post("/tokenize", prompt=text, add_special_tokens=False)
        assert found["tokens"] == tokenizer.encode(text, add_special_tokens=False)

    messages = [{"role": "user", "content": "Hello"}]
    tools = [{"type": "function", "function": {"name": "add"}}]
    rendered = tokenizer.apply_chat_template(messages, tools, tokenize=False, loud=True)
    found = post("/tokenize", messages=messages, tools=tools, chat_template_kwargs={"loud": True})
    assert found["tokens"] == tokenizer.encode(rendered, add_special_tokens=False)

    for path, body, cause in [
        ("/tokenize", {}, "either this or messages"),
        ("/tokenize", {"prompt": "a", "temperature": 0}, "temperature"),
        (
            "/tokenize",
            {"messages": [{"role": "user", "content": [{"type": "file", "file": {"file_id": "a"}}]}]},
            "only text",
        ),
        ("/detokenize", {"tokens": [99999]}, "99999"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            post(path, **body)
