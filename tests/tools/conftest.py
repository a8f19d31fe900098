import pytest
from synthetic import write_checkpoint

LANDMARKS = ["mill", "bridge", "orchard", "chapel", "quarry", "harbour", "meadow"]
WEATHER = ["rain", "fog", "sunshine", "wind", "frost"]


@pytest.fixture
def diary(tmp_path):
    """Writes a text of about 16 tokens a line, with `notes` in place of the lines that they number."""

    def write(lines, notes=None, name="diary.txt"):
        text = {
            n: f"On day {n} we walked to the {LANDMARKS[n % 7]} in the {WEATHER[n % 5]}."
            for n in range(1, lines + 1)
        }
        path = tmp_path / name
        path.write_text("".join(line + "\n" for line in (text | (notes or {})).values()))
        return path

    return write


@pytest.fixture
def pruning():
    """Options with which a thousand tokens are enough for sparse attention."""
    return ["--window", "256", "--budget", "256", "--dense-until", "512"]


@pytest.fixture(scope="session")
def synthetic_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_checkpoint(folder)
    return folder


@pytest.fixture
def ask(synthetic_model):
    """The start of a command whose answer, on synthetic weights, comes straight from the stored pages."""
    return [
        "ask",
        "-m",
        synthetic_model,
        "-q",
        "Why?",
        "--max-tokens",
        "48",
        "--reread",
        "0",
        "--threads",
        "1",
    ]


@pytest.fixture
def tiny(synthetic_model):
    return ["-m", synthetic_model, "--max-tokens", "8", "--threads", "1"]
