"""Plants ten events through a text, has `longreach ask --whole` list them, and counts those that it names."""

import argparse
import datetime
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "run"
QUESTION = "List the notable events in this text."

# Each with a pattern that only a mention of it matches.
EVENTS = {
    "tuning": [
        ("A hot-air balloon came down in the yard, and its pilot stayed for supper.", "balloon"),
        ("Thieves broke into the office at night and carried off the safe.", "thie[fv]"),
        ("The chimney collapsed in a gale and crushed two carts.", "chimney"),
        ("A swarm of hornets drove everyone out of the building.", "hornet"),
        ("The bishop arrived unannounced with forty pilgrims.", "bishop"),
        ("Diggers found a jar of Roman coins under the floor.", "roman"),
        ("The boiler exploded and blew out every window.", "boiler"),
        ("A stranger left a baby in a basket at the gate.", "baby"),
        ("The river froze solid for the first time in sixty years.", "froze"),
        ("The bookkeeper eloped with a trapeze artist.", "elope|trapeze"),
    ],
    "report": [
        ("A meteorite crashed through the roof of the storehouse.", "meteorite"),
        ("An elephant escaped from a circus and trampled the fence.", "elephant"),
        ("An earthquake cracked the north wall from top to bottom.", "earthquake"),
        ("The foreman was arrested for smuggling diamonds.", "smuggl|diamond"),
        ("Lightning struck the flagpole and set the stable on fire.", "lightning"),
        ("The queen's carriage broke down outside, and she took tea with us.", "queen"),
        ("The cook won a fortune in the lottery and resigned at once.", "lottery"),
        ("A sinkhole opened in the road and swallowed a wagon.", "sinkhole"),
        ("A total eclipse darkened the sky at noon.", "eclipse"),
        ("Cholera broke out, and the village was put under quarantine.", "cholera|quarantine"),
    ],
}
WEATHER = [
    "Mild and cloudy",
    "A dry, still day",
    "Light rain",
    "Cool, with some sun",
    "Overcast",
    "A fair day",
]
WORKERS = ["The miller", "The carter", "The apprentice", "The clerk", "The day shift", "The porter"]
CHORES = [
    "swept the loft",
    "oiled the gears",
    "weighed {} sacks of flour",
    "took in {} bushels of wheat",
    "checked the sluice",
    "wrote up the accounts",
    "stacked {} empty sacks",
    "cleaned the sieves",
    "made the usual round of deliveries",
    "ground {} bushels of rye",
]


def diary(rng: random.Random, characters: int) -> list[str]:
    """A mill's routine, a paragraph a day."""
    days: list[str] = []
    while characters > 0:
        date = datetime.date(1890, 1, 1) + datetime.timedelta(len(days))
        chores = [
            f"{rng.choice(WORKERS)} {chore.format(rng.randrange(10, 90))}." for chore in rng.sample(CHORES, 3)
        ]
        days.append(f"{date.day} {date:%B %Y}. {rng.choice(WEATHER)}. {' '.join(chores)}")
        characters -= len(days[-1])
    return days


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `longreach ask`.", allow_abbrev=False
    )
    parser.add_argument("--text", type=Path, help="prose to plant them in; by default, a generated diary")
    parser.add_argument("--characters", type=int, default=170_000)
    parser.add_argument("--events", choices=EVENTS, default="report")
    parser.add_argument("--events-seed", type=int, default=0)
    parser.add_argument("--question", default=QUESTION)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    arguments, passed_on = parser.parse_known_args()

    rng = random.Random(arguments.events_seed)
    if arguments.text:
        paragraphs = arguments.text.read_text("utf-8-sig")[: arguments.characters].split("\n\n")
    else:
        paragraphs = diary(rng, arguments.characters)
    events = EVENTS[arguments.events]
    step = len(paragraphs) // len(events)
    for index, (event, _) in enumerate(events):
        paragraphs[index * step + rng.randrange(step)] += (" " if not arguments.text else "\n\n") + event

    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as file:
        file.write("\n\n".join(paragraphs))
        file.flush()
        command = [arguments.program, "ask", file.name, "--whole", "--json", "-q", arguments.question]
        result = subprocess.run([*command, *passed_on], stdout=subprocess.PIPE, encoding="utf-8")
    if result.returncode != 0:
        return result.returncode
    reply = json.loads(result.stdout)
    print(reply["answer"])
    named = sum(re.search(pattern, reply["answer"], re.IGNORECASE) is not None for _, pattern in events)
    print(
        f"{named} of {len(events)} named, in {len(reply['answer'].splitlines())} lines, "
        f"after {reply['ingest_seconds']:.0f} s; {json.dumps(reply['coverage'])}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
