"""`kill -9` at random moments of an ingest. The weights are synthetic, unless KILLED_MODEL names a model."""

import collections
import json
import os
import random
import shutil
import time

KILLS = 100 if "KILLED_MODEL" in os.environ else 40


def wait_for_ingest(store, process):
    """That folder is the first thing that an ingest makes."""
    while not (store / "inputs").exists() and process.poll() is None:
        time.sleep(0.001)


def test_the_resumed_answer_is_that_of_an_undisturbed_run(longreach, ask, diary, pruning):
    model = os.environ.get("KILLED_MODEL")
    book = diary(70 if model else 250)
    if model:
        ask = [model if before == "-m" else word for before, word in zip(["", *ask], ask, strict=False)]
    command = [*ask, book, *pruning]
    (expected,) = longreach.json(*command)
    pages = longreach.json("store", "ls")[0]["pages"]

    rng = random.Random(1)
    resumed_at = []
    span = expected["ingest_seconds"]
    while len(resumed_at) < KILLS:
        shutil.rmtree(longreach.store)
        process = longreach.start(*command, "--json")
        wait_for_ingest(longreach.store, process)
        time.sleep(rng.uniform(0, span))
        process.kill()
        if process.communicate()[0]:  # It got as far as the answer, so this one does not count.
            span *= 0.9
            continue

        saved = sum(context["stored_pages"] for context in longreach.json("store", "ls"))
        result = longreach.run(*command, "--json")
        assert not longreach.warnings(result.stderr)
        record = json.loads(result.stdout)
        assert record["answer"] == expected["answer"]
        assert record["cached_tokens"] == 256 * saved
        (context,) = longreach.json("store", "verify")
        assert context["stored_pages"] == pages
        assert sum(path.stat().st_size for path in longreach.store.rglob("*.kv")) == record["disk_bytes"]
        resumed_at.append(saved)

    print(f"Of {pages} pages, saved at each kill:", sorted(collections.Counter(resumed_at).items()))
    assert sum(0 < saved < pages for saved in resumed_at) >= KILLS // 10
