"""Times the decoding of real answers with and without drafts, and in any peers, all in turns."""

import collections
import contextlib

from server import Reply, add_peers, make_parser, passages, peer_serving, serving, user

# The first three follow a passage, and the last has none.
TASKS = {
    "Quoting": [
        "Quote, word for word, the three sentences above that matter most.",
        "What is said of the first person or thing that is named above? Answer with exact quotations.",
    ],
    "Extraction": [
        'List the facts above as a JSON array of {"subject": ..., "fact": ...}, in the words of the text.',
        "Extract each sentence above that has a name or a number, as a bulleted list.",
    ],
    "Summary": ["Summarize the text above.", "Explain the text above to a newcomer."],
    "Free prose": [
        "Write a short story about a lighthouse keeper.",
        "Why is the sky blue? Explain at length.",
        "Give me advice on learning to cook.",
        "Describe a market town on a winter morning.",
    ],
}


def speed(replies: list[Reply]) -> float:
    tokens: int = sum(reply.usage["completion_tokens"] - 1 for reply in replies)
    return tokens / sum(reply.seconds - reply.first_token_seconds for reply in replies)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--answers", type=int, default=4, help="of each kind")
    parser.add_argument("--tokens", type=int, default=128, help="the most in an answer")
    parser.add_argument("--characters", type=int, default=1500, help="of a passage")
    add_peers(parser)
    arguments, passed_on = parser.parse_known_args()
    texts = passages(arguments.text.read_text("utf-8-sig"), arguments.answers, arguments.characters)
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(
                serving(arguments.program, ["--no-store", "--speculate", switch, *passed_on])
            )
            for name, switch in [("longreach", "on"), ("Without drafts", "off")]
        }
        servers |= {name: stack.enter_context(peer_serving(command)) for name, command in arguments.peer}
        print(f"| Answers | {' | '.join(servers)} | Tokens a pass | Same text |")
        print("|---|" + "---:|" * (len(servers) + 2))
        for task, requests in TASKS.items():
            replies = collections.defaultdict(list)
            passes = -servers["longreach"].metrics()["longreach_decode_steps_total"]
            for i, text in enumerate(texts):
                request = requests[i % len(requests)]
                prompt = request if task == "Free prose" else f"{text}\n\n{request}"
                for name, server in servers.items():
                    replies[name].append(server.chat(user(prompt), max_tokens=arguments.tokens))
            passes += servers["longreach"].metrics()["longreach_decode_steps_total"]
            tokens = sum(reply.usage["completion_tokens"] - 1 for reply in replies["longreach"])
            same = sum(
                a.text == b.text for a, b in zip(replies["longreach"], replies["Without drafts"], strict=True)
            )
            speeds = " | ".join(f"{speed(own):.1f}" for own in replies.values())
            print(f"| {task} | {speeds} | {tokens / passes:.2f} | {same} of {len(texts)} |", flush=True)


if __name__ == "__main__":
    main()
