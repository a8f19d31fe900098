"""Keeps `longreach serve` busy with clients that ask for the keys in their own documents, or hang up."""

import collections
import concurrent.futures
import random
import re
import sys
import tempfile
import time

from server import Server, make_parser, serving, user

CHARACTERS = [200, 200, 2_000, 2_000, 6_000, 12_000, 40_000]
QUESTION = "What is the pass key?"


class Soak:
    def __init__(self, server: Server, text: str, seconds: float) -> None:
        self.server, self.text = server, text
        self.end = time.monotonic() + seconds
        self.keys: set[str] = set()

    def document(self, rng: random.Random) -> tuple[str, str]:
        """Documents start alike, so that they share their first pages, and differ in the key."""
        key = str(rng.randrange(10**7, 10**8))
        self.keys.add(key)
        text = self.text[rng.choice([30_000, 300_000]) :][: rng.choice(CHARACTERS)]
        cut = text.rfind(" ", 0, rng.randrange(len(text) // 4, len(text)))
        return f"{text[:cut]}\n\nThe pass key is {key}.\n\n{text[cut:]}", key

    def client(self, seed: int) -> collections.Counter[str]:
        rng = random.Random(seed)
        counts: collections.Counter[str] = collections.Counter()
        document, key = self.document(rng)
        while time.monotonic() < self.end:
            if rng.random() < 0.4:
                document, key = self.document(rng)
            messages = user(f"{document}\n\n{QUESTION}")
            if rng.random() < 0.25:
                connection = self.server.send(
                    messages, max_tokens=500, ignore_eos=True, stream=rng.random() < 0.5
                )
                time.sleep(rng.choice([0, 0.1, 3, 10]))
                connection.close()
                counts["hung up"] += 1
                continue
            reply = self.server.chat(messages, max_tokens=24, n=rng.choice([1, 1, 1, 2]))
            said = set(re.findall(r"\d{8}", " ".join([reply.text, *(s["text"] for s in reply.sources)])))
            counts[f"status {reply.status}"] += 1
            counts["reread"] += bool(reply.sources)
            counts["own key"] += key in reply.text
            counts["another's key"] += bool(said & (self.keys - {key}))
        return counts


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--minutes", type=int, default=10)
    arguments, passed_on = parser.parse_known_args()
    with (
        tempfile.TemporaryDirectory(dir=".") as store,
        serving(arguments.program, ["--store", store, *passed_on]) as server,
        concurrent.futures.ThreadPoolExecutor(arguments.clients) as pool,
    ):
        soak = Soak(server, arguments.text.read_text("utf-8-sig"), arguments.minutes * 60)
        clients = [pool.submit(soak.client, seed) for seed in range(arguments.clients)]
        for minute in range(1, arguments.minutes + 1):
            sizes = []
            for _ in range(60):
                time.sleep(1)
                sizes.append(server.metrics()["process_resident_memory_bytes"] / 2**20)
            print(f"Minute {minute}: resident {min(sizes):,.0f} to {max(sizes):,.0f} MiB", flush=True)
        counts = {
            name: sum(c.result()[name] for c in clients) for client in clients for name in client.result()
        }
        metrics = server.metrics()
    failed = sum(count for name, count in metrics.items() if 'status="5' in name)
    print(dict(sorted(counts.items())), f"and {failed:.0f} of status 5xx by the server's count")
    cached, prompted = (metrics[f"longreach_{kind}_tokens_total"] for kind in ["cached", "prompt"])
    print(f"{cached:,.0f} of {prompted:,.0f} tokens were cached")
    return 1 if failed or counts["another's key"] else 0


if __name__ == "__main__":
    sys.exit(main())
