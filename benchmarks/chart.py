"""Draws docs/speed.svg from the table of depths in docs/performance.md: our speeds beside llama.cpp's."""

from itertools import takewhile
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
OURS, PEER, INK = "#2b7bba", "#a6adb5", "#767f89"
PANEL, BAR = 330, 230
CAPTION = "SmolLM2-360M in int8, on two Zen 3 cores"


def speeds() -> list[tuple[str, list[str]]]:
    """For each depth: our prefill, the peer's, their ratio, and the same for decode."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    head = next(at for at, line in enumerate(lines) if line.startswith("| Depth | Our attention |"))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in takewhile(bool, lines[head + 2 :])]
    return [(f"{depth}, {attention.lower()}", cells) for depth, attention, *cells in rows]


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{words}</text>'


def main() -> None:
    depths = speeds()
    parts = []
    for panel, title in enumerate(["Prefill", "Decode"]):
        left = 90 + panel * PANEL
        pairs = [cells[3 * panel : 3 * panel + 2] for _, cells in depths]
        most = max(float(speed.replace(",", "")) for pair in pairs for speed in pair)
        parts.append(text(left, 18, f"{title}, tokens a second", ' font-weight="bold"'))
        for row, pair in enumerate(pairs):
            for side, (speed, colour) in enumerate(zip(pair, (OURS, PEER), strict=True)):
                top, width = 30 + 46 * row + 18 * side, BAR * float(speed.replace(",", "")) / most
                parts.append(f'<rect x="{left}" y="{top}" width="{width:.1f}" height="16" fill="{colour}"/>')
                parts.append(text(left + width + 5, top + 13, speed))
    parts += [text(0, 52 + 46 * row, depth) for row, (depth, _) in enumerate(depths)]
    for left, name, colour in [(90, "longreach", OURS), (190, "llama.cpp", PEER)]:
        parts += [
            f'<rect x="{left}" y="172" width="12" height="12" fill="{colour}"/>',
            text(left + 17, 183, name),
        ]
    parts.append(text(90 + PANEL, 183, CAPTION))
    parts.append(text(0, 18, "Depth", ' font-weight="bold"'))
    style = f'font-family="sans-serif" font-size="13" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="192" {style}>'
    (DOCS / "speed.svg").write_text("\n".join([opening, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
