"""Reasoning, on scripted weights: the prompt's last character decides what the model says."""

import pytest
from served import Served
from synthetic import write_scripted_checkpoint

SCRIPTS = {
    "+": [b"<think>", b"\nHm.", b" So.", b"\n</think>", b"\n\nYes."],
    "-": [b"No."],
    ">": [b"Begun.", b"</think><response>", b"Done.", b"</response>"],
    "\n": [b"Closed."],
}
TURNS = "{#- <think> #}{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
TEMPLATES = {
    "enable_thinking": TURNS + "{{ '-' if enable_thinking is false else '+' }}",
    "thinking": TURNS + "{{ '+' if thinking else '-' }}",
    "ignored": TURNS + "{{ '+' if thinking and not messages else '-' }}",
    "no switch": TURNS + "-",
    "always open": TURNS + "<think>",
}


@pytest.fixture
def thinker(tmp_path):
    def write(template="enable_thinking"):
        write_scripted_checkpoint(tmp_path, SCRIPTS, TEMPLATES[template])
        return ["-m", tmp_path, "--threads", "1"]

    return write


@pytest.mark.parametrize(
    ("template", "off", "on"),
    [
        ("enable_thinking", "No.", ("Hm. So.", "Yes.")),
        ("thinking", "No.", ("Hm. So.", "Yes.")),
        ("ignored", "No.", ("Begun.", "Done.")),
        ("no switch", "No.", (None, "No.")),
        ("always open", "Closed.", ("Begun.", "Done.")),
    ],
)
def test_the_switch_works_under_each_kind_of_template(longreach, thinker, template, off, on):
    model = thinker(template)
    for think, expected in {"off": (None, off), "on": on}.items():
        flag = ["--think", "on"] if think == "on" else []
        (asked,) = longreach.json("ask", *model, "-q", "Well?", *flag)
        (said,) = longreach.json("chat", *model, *flag, input="Well?\n")
        assert (asked["reasoning"], asked["answer"]) == (said["reasoning"], said["answer"]) == expected

    server = Served(longreach, *model, "--think", "off")
    assert server.chat("Well?").choices[0].message.content == off
    message = server.chat("Well?", reasoning_effort="low").choices[0].message
    assert (message.model_extra.get("reasoning_content"), message.content) == on


def test_reasoning_goes_to_standard_error(longreach, thinker):
    result = longreach.run("ask", *thinker(), "-q", "Well?", "--think", "on")
    assert result.stdout == "Yes.\n"
    assert "Hm. So.\n" in result.stderr


@pytest.mark.parametrize(("limit", "answer"), [("2", ""), ("9", "Yes.")])
def test_history_has_no_reasoning_even_if_that_was_cut_off(longreach, thinker, limit, answer):
    chat = ["chat", *thinker(), "--think", "on", "--max-tokens", limit]
    result = longreach.run(*chat, input="Well?\n/save talk\n")
    assert ("the reasoning was cut at 2 tokens" in result.stderr) == (not answer)
    stored = longreach.run("store", "cat", "talk").stdout
    assert "Well?" in stored
    assert answer in stored
    assert "Hm." not in stored


def test_only_the_last_step_of_a_summary_reasons(longreach, thinker, tmp_path):
    (text := tmp_path / "text.txt").write_text("Yes. No. So it was.\n" * 9)
    (record,) = longreach.json(
        "ask", text, *thinker("always open"), "-q", "What?", "--whole", "--think", "on", "--reread", "128"
    )
    assert record["coverage"]["contributing"] == 2
    assert (record["reasoning"], record["answer"]) == ("Begun.", "Done.")


@pytest.mark.parametrize("command", [["ask", "-q", "Hi"], ["chat"], ["serve", "--port", "0"]])
def test_a_model_that_cannot_reason_is_refused(longreach, synthetic_model, command):
    assert "SmolLM3" in longreach.error(*command, "-m", synthetic_model, "--think", "on", status=2)
