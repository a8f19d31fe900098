"""Asks of many pictures in one context, and of each asked picture alone. It needs Pillow.

Each picture is a card with a thing, and a number that no other card has. Half show the thing, from Tux
Paint's stamps (Debian's tuxpaint-stamps-default), and half only spell its name. A question names the thing,
so its card can be found by nothing but its pixels.
"""

import argparse
import json
import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

SUBJECTS = ("animals", "clothes", "food", "hobbies", "household", "plants", "sports", "town", "vehicles")
SIZE = (1024, 512)


@dataclass
class Card:
    file: Path
    thing: str
    number: str
    spelled: bool

    @property
    def question(self) -> str:
        return f"What number is written beside the {self.thing}?"


def things(stamps: Path) -> dict[str, Path]:
    """Those with a plain name of a word or two, whose last word no other has."""
    found: dict[str, tuple[str, Path]] = {}
    for file in sorted(path for subject in SUBJECTS for path in (stamps / subject).rglob("*.png")):
        label = file.with_suffix(".txt")
        text = label.read_text().partition("\n")[0].lower() if label.exists() else ""
        if match := re.fullmatch(r"(?:an?|some) ((?:[a-z]+ )?([a-z]+))\.?", text.strip()):
            found.setdefault(match[2], (match[1], file))
    return dict(found.values())


def draw_cards(stamps: Path, folder: Path, count: int, rng: random.Random) -> list[Card]:
    folder.mkdir(parents=True, exist_ok=True)
    chosen = rng.sample(sorted(things(stamps).items()), count)
    cards = []
    numbers = rng.sample(range(1000, 10000), count)
    for index, ((thing, stamp), number) in enumerate(zip(chosen, numbers, strict=True)):
        card = Image.new("RGB", SIZE, tuple(rng.randrange(215, 256) for _ in range(3)))
        pen = ImageDraw.Draw(card)
        pen.text((800, 256), str(number), "black", ImageFont.load_default(130), "mm")
        if spelled := index % 2 == 1:
            pen.text((300, 256), thing.replace(" ", "\n"), "black", ImageFont.load_default(84), "mm")
        else:
            shown = ImageOps.contain(Image.open(stamp).convert("RGBA"), (470, 470))
            card.paste(shown, (300 - shown.width // 2, 256 - shown.height // 2), shown)
        cards.append(Card(folder / f"{index:03}.jpg", thing, str(number), spelled))
        card.save(cards[-1].file, quality=90)
    return cards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to longreach.")
    parser.add_argument("folder", type=Path, help="where the cards are drawn")
    parser.add_argument("--program", default="build/longreach")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--stamps", type=Path, default=Path("/usr/share/tuxpaint/stamps"))
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--asked", type=int, default=60)
    parser.add_argument("--cards-seed", type=int, default=0)
    arguments, options = parser.parse_known_args()
    rng = random.Random(arguments.cards_seed)
    cards = draw_cards(arguments.stamps, arguments.folder, arguments.count, rng)
    asked = rng.sample(cards, arguments.asked)

    def ask(path: Path, about: list[Card]) -> list[dict[str, Any]]:
        command = [arguments.program, "ask", str(path), "-m", arguments.model, "--max-tokens", "24", "--json"]
        questions = [part for card in about for part in ("-q", card.question)]
        output = subprocess.check_output([*command, "--quiet", *questions, *options], text=True)
        return [json.loads(line) for line in output.splitlines()]

    def report(label: str, record: dict[str, Any]) -> None:
        print(
            f"{label}: {record['context_tokens']} tokens in {record['ingest_seconds']:.0f} s, "
            f"{record['encoded_tiles']} tiles encoded, peak {record['peak_rss_bytes'] >> 20} MiB",
            flush=True,
        )

    report("First run", ask(arguments.folder, asked[:1])[0])
    records = ask(arguments.folder, asked)
    report("Second run", records[-1])
    print(f"An answer takes {sum(record['answer_seconds'] for record in records) / len(asked):.1f} s")
    for spelled, kind in ((True, "spelled"), (False, "shown")):
        pairs = [
            (card, record) for card, record in zip(asked, records, strict=True) if card.spelled == spelled
        ]
        found = [
            card.number in record["answer"]
            for card, record in pairs
            if [Path(source["file"]).name for source in record["sources"]] == [card.file.name]
        ]
        alone = sum(card.number in ask(card.file, [card])[0]["answer"] for card, _ in pairs)
        print(
            f"Of {len(pairs)} things {kind}: {len(found)} have their card as the only source, "
            f"{sum(found)} of those are answered rightly, and {alone} are when the card is alone",
            flush=True,
        )


if __name__ == "__main__":
    main()
