"""Times `serve`: eight short requests against one, short ones beside a long one, and a follow-up."""

import concurrent.futures
import statistics
import tempfile
import time

from server import Server, make_parser, serving, user

TOPICS = ["tides", "bread", "owls", "glass", "chess", "rivers", "clocks", "wool"]
TOKENS = 128
ROUNDS = 3


def compare_batches(server: Server) -> None:
    def write(topic: str) -> str:
        return server.chat(user(f"Tell me about {topic}."), max_tokens=TOKENS, ignore_eos=True).text

    for _ in range(ROUNDS):
        began = time.monotonic()
        alone = [write(topic) for topic in TOPICS]
        middle = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(len(TOPICS)) as pool:
            together = list(pool.map(write, TOPICS))
        one, all_ = (len(TOPICS) * TOKENS / s for s in (middle - began, time.monotonic() - middle))
        same = sum(a == b for a, b in zip(alone, together, strict=True))
        print(
            f"One: {one:.0f} tokens/s; eight: {all_:.0f}, or {all_ / one:.1f} times; {same} texts the same",
            flush=True,
        )


def read_beside_short_requests(server: Server, text: str) -> None:
    messages = user(f"{text}\n\nWho is the chief mate?")
    waits = []
    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        reading = pool.submit(server.chat, messages, max_tokens=32)
        while not concurrent.futures.wait([reading], timeout=2).done:
            waits.append(server.chat(user("Name a colour."), max_tokens=4).first_token_seconds)
    long = reading.result()
    print(f"Read {long.usage['prompt_tokens']:,} tokens in {time.monotonic() - began:.0f} s: {long.text!r}")
    median, slowest = statistics.median(waits), max(waits)
    print(f"First tokens of {len(waits)} short requests: median {median:.2f} s, slowest {slowest:.2f} s")
    messages += [{"role": "assistant", "content": long.text}, *user("Who is the second mate?")]
    later = server.chat(messages, max_tokens=32)
    cached, seconds = later.cached_share, later.first_token_seconds
    print(f"A follow-up: {cached:.2%} cached, first token in {seconds:.1f} s: {later.text!r}")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--characters", type=int, default=800_000, help="of the long request; 0 skips it")
    arguments, passed_on = parser.parse_known_args()
    with (
        tempfile.TemporaryDirectory(dir=".") as store,
        serving(arguments.program, ["--store", store, *passed_on]) as server,
    ):
        compare_batches(server)
        if arguments.characters > 0:
            read_beside_short_requests(server, arguments.text.read_text("utf-8-sig")[: arguments.characters])


if __name__ == "__main__":
    main()
