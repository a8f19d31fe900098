import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from served import PATIENCE_SECONDS, Served
from synthetic import write_checkpoint, write_scripted_checkpoint

# A question's last character chooses its answer. After any other, the model says dots without end.
SCRIPTS = {
    "?": [b"The lighthouse ", b"keeper is ", b"Mirabel."],
    "!": [b"<script>window.ran = 1</script>", b'<img src="x" onerror="window.ran = 1"> **b**'],
    "~": [b"<thi", b"nk>\nHm.", b"\n</think", b">\n\nYes."],
}
TEMPLATE = """\
{%- for message in messages %}<|end|>{{ message.role }}:
{{- message.content.split('</think>')[-1] }}{% endfor %}"""


@pytest.fixture(scope="session")
def talking_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("talking")
    write_scripted_checkpoint(folder, SCRIPTS, TEMPLATE)
    return folder


@pytest.fixture(scope="session")
def babbling_model(tmp_path_factory):
    """It never ends an answer, and is sure of nothing."""
    folder = tmp_path_factory.mktemp("babbling")
    write_checkpoint(folder)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture
def serve(longreach, talking_model):
    def start(*arguments, model=talking_model, **options):
        return Served(longreach, model, "--threads", "1", *arguments, **options)

    return start


@pytest.fixture
def server(serve):
    return serve()


# Playwright holds the thread's event loop, which other modules may want.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Install Debian's chromium."
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens the page as a new visitor, under a proxy's path. The test fails if a script throws, if the
    browser has to enforce the page's policy, or if a request goes anywhere else."""
    contexts, faults = [], []

    def open_page(server, **options):
        base = f"{server.url}/proxied/"
        context = browser.new_context(**{"locale": "en-US"} | options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_SECONDS * 1000)

        def forward(route):
            url = route.request.url
            if url.startswith(base):
                return route.continue_(url=f"{server.url}/{url.removeprefix(base)}")
            faults.append(url)
            return route.abort()

        context.route("**", forward)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(base)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(visit, server):
    return visit(server)
