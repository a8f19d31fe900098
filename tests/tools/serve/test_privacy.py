"""What the store shares between clients, and between the server and the machine's own user."""

from served import Served


def cached(server, prompt, **fields):
    reply = server.complete(prompt, max_tokens=1, extra_body=fields)
    return reply.usage.prompt_tokens_details.cached_tokens


def test_the_server_does_not_find_what_ask_has_read(longreach, ask, synthetic_model, diary):
    book = diary(20)
    longreach.run(*ask, book)
    assert longreach.json(*ask, book)[0]["cached_tokens"] > 0
    server = Served(longreach, synthetic_model, "--threads", "1")
    assert cached(server, book.read_text()) == 0
    assert cached(server, book.read_text()) > 0


def test_salts_share_nothing(server):
    for fields in [{"cache_salt": "ann"}, {"cache_salt": "bob"}, {}]:
        assert [cached(server, "x" * 600, **fields) for _ in range(2)] == [0, 592]


def test_store_false_leaves_nothing(server, longreach):
    assert [cached(server, "The secret. " * 50, store=False) for _ in range(2)] == [0, 0]
    assert server.stop() == 0
    assert longreach.json("store", "ls") == []
    assert not any(
        b"The secret." in path.read_bytes() for path in longreach.store.rglob("*") if path.is_file()
    )


def test_prompts_are_evicted_before_a_document(longreach, ask, synthetic_model, diary):
    book, cap = diary(20), ["--disk", "6M"]
    longreach.run(*ask, book, *cap)
    stored = longreach.json(*ask, book, *cap)[0]["cached_tokens"]
    server = Served(longreach, synthetic_model, "--threads", "1", "--max-model-len", "1K", *cap)
    prompts = [[token] * 800 for token in range(14)]
    assert [cached(server, prompt) for prompt in [*prompts, prompts[0]]] == [0] * 15
    assert server.stop() == 0
    assert longreach.json(*ask, book, *cap)[0]["cached_tokens"] == stored > 0
