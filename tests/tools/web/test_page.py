"""The web page in headless Chromium, against a real server."""

import re
import zipfile

import pytest
from pdf import write_pdf
from PIL import Image
from playwright.sync_api import Error, expect

FACT = "The lighthouse keeper is Mirabel."
QUESTION = "Who is the lighthouse keeper?"
MARKUP = '<script>window.ran = 1</script><img src="x" onerror="window.ran = 1">'
PHONE = {"width": 360, "height": 640}


def filler(first, count):
    return [f"On day {day} we walked to the café by the mill." for day in range(first, first + count)]


@pytest.fixture
def manual(tmp_path):
    """Twelve pages, with the fact in the middle of the ninth."""
    pages = [filler(30 * number, 30) for number in range(12)]
    pages[8][15] = FACT
    return write_pdf(tmp_path / "manual.pdf", [[line.replace("é", "e") for line in page] for page in pages])


def text_file(name, lines):
    return {"name": name, "mimeType": "text/plain", "buffer": "\n".join(lines).encode()}


def add(page, *files):
    page.locator("#picker").set_input_files(files)


def ask(page, question):
    """The turn, once it has ended."""
    turn = page.get_by_role("article").nth(page.get_by_role("article").count())
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")
    expect(turn.locator(".again")).to_be_visible()
    return turn


def sent_by(page, question):
    with page.expect_request("**/chat/completions") as request:
        ask(page, question)
    return request.value.post_data_json["messages"]


def expect_fact_in_view(page):
    expect(page.locator("#viewer mark.current.quote", has_text=FACT)).to_be_in_viewport()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_pdf_is_uploaded_asked_and_opened_at_its_source(page, manual):
    add(page, manual)
    expect(page.locator("#files li")).to_contain_text(re.compile(r"manual\.pdf.*12 pages · [\d,]+ tokens"))
    turn = ask(page, QUESTION)
    expect(turn.locator(".answer")).to_have_text(FACT)
    source = turn.locator(".source").first
    expect(source).to_contain_text(re.compile(rf"manual\.pdf\s*page 9.*{FACT}"))

    source.click()
    expect_fact_in_view(page)
    expect(page.get_by_role("spinbutton", name="Page")).to_have_value("9")
    expect(page.locator(".page-mark")).to_have_text([f"page {number}" for number in range(1, 13)])
    page.locator("#page").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator(".page-mark").nth(2)).to_be_in_viewport()

    # The fact is 8.5 pages into 12, and its passage starts a little before it.
    cells = turn.get_by_role("toolbar").get_by_role("button")
    heats = cells.evaluate_all("cells => cells.map(cell => Number(cell.style.getPropertyValue('--heat')))")
    hottest = heats.index(max(heats))
    assert 8 / 12 <= hottest / len(heats) <= 8.6 / 12
    cells.nth(hottest).click()
    expect_fact_in_view(page)
    cells.nth(len(heats) * 3 // 8).click()
    expect(page.locator("#page")).to_have_value("5")


def test_documents_names_and_answers_stay_text(page):
    name = "<img src=x onerror=window.ran=1>.txt"
    lines = [f"{MARKUP} {line}" for line in filler(0, 40)]
    add(page, text_file(name, lines))
    turn = ask(page, f"{MARKUP} day 20!")
    expect(turn.get_by_role("heading").first).to_have_text(f"{MARKUP} day 20!")
    expect(turn.locator(".answer")).to_have_text(f"{MARKUP} **b**")
    expect(turn.locator(".names")).to_have_text(name)
    expect(turn.locator(".source").first).to_contain_text(name)
    turn.locator(".source").first.click()
    expect(page.locator("mark.current", has_text=MARKUP).first).to_be_visible()
    assert page.locator("#text").text_content().strip() == "\n".join(lines)

    assert page.locator("body script, body img:not(#top img)").count() == 0
    assert page.evaluate("window.ran") is None
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_the_page_is_served_with_its_policy_and_without_a_key(serve):
    server = serve(key="secret")
    for path, kind in {"/": "text/html", "/web/main.js": "text/javascript"}.items():
        response = server.respond("GET", path, None, {"Accept": "text/html"})
        assert (response.status, response.headers.get_content_type()) == (200, kind)
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        policy = response.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
            policy.split("; ")
        )
    for path in ["/web/index.html", "/web/page.cpp", "/web/"]:
        assert server.fetch("GET", path)[0] == 404


def test_a_source_is_marked_by_its_bytes_in_the_right_member_of_an_archive(page, tmp_path):
    lines = [f"第{day}天，我们走到磨坊 🐋 {line}" for day, line in enumerate(filler(0, 900))]
    lines[700] = FACT
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("a.txt", "\n".join(filler(0, 50)))
        archive.writestr("b.txt", "\n".join(lines))
    add(page, tmp_path / "notes.zip")
    source = ask(page, QUESTION).locator(".source").first
    expect(source).to_contain_text("notes.zip/b.txt")
    source.click()
    expect_fact_in_view(page)
    first, last = map(int, re.search(r"lines (\d+)–(\d+)", source.inner_text()).groups())
    marked = "".join(page.locator("mark.current").all_text_contents())
    assert marked.strip() == "\n".join(lines[first - 1 : last])
    assert page.locator("#text").text_content().strip() == "\n".join(lines)
    page.get_by_role("combobox").select_option("notes.zip/a.txt")
    expect(page.locator("#text")).to_have_text("\n".join(filler(0, 50)))


def test_an_image_is_a_source_too(serve, tiny_vision_model, visit, manual, tmp_path):
    page = visit(serve("--max-tokens", "2", model=tiny_vision_model))
    images = [tmp_path / f"{width}.png" for width in range(40, 47)]
    for path in images:
        Image.new("RGB", (int(path.stem), 30), "teal").save(path)
    add(page, manual, images[0])
    ask(page, "Hello.")
    add(page, *images[1:])
    source = ask(page, "What do the images show?").locator(".source").first
    expect(source).to_contain_text("41.png")
    source.click()
    expect(page.get_by_role("img", name="41.png")).to_have_js_property("naturalWidth", 41)


def test_files_are_dropped_pasted_refused_chosen_and_deleted(page, server, visit):
    page.evaluate("""() => {
      const holding = (name, text) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
      };
      dispatchEvent(new DragEvent("drop", {dataTransfer: holding("dropped.txt", "One.")}));
      dispatchEvent(new ClipboardEvent("paste", {clipboardData: holding("pasted.txt", "Two.")}));
    }""")
    add(page, text_file("broken.pdf", ["%PDF-1.4", "nothing"]))
    expect(page.locator("#files .error")).to_contain_text("broken.pdf")
    expect(page.locator("#scope")).to_have_text("Asking about dropped.txt, pasted.txt")
    ids = {file.filename: file.id for file in server.client.files.list()}

    page.get_by_label("Ask about dropped.txt").uncheck()
    page.reload()
    expect(page.locator("#scope")).to_have_text("Asking about pasted.txt")
    assert sent_by(page, "Why?")[0]["content"] == [
        {"type": "file", "file": {"file_id": ids["pasted.txt"]}},
        {"type": "text", "text": "Why?"},
    ]

    # Each stays with the first question that had it.
    page.get_by_label("Ask about dropped.txt").check()
    first, _, second = sent_by(page, "And?")
    named = [[part["file"]["file_id"] for part in message["content"][:-1]] for message in (first, second)]
    assert named == [[ids["pasted.txt"]], [ids["dropped.txt"]]]

    page.once("dialog", lambda dialog: dialog.dismiss())
    button(page, "Delete dropped.txt").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete pasted.txt").click()
    button(page, "Delete broken.pdf").click()
    expect(page.locator("#files .name")).to_have_text(["dropped.txt"])
    assert [file.filename for file in server.client.files.list()] == ["dropped.txt"]
    expect(visit(server).get_by_label("Ask about dropped.txt")).not_to_be_checked()


def test_a_file_added_before_the_list_has_come_keeps_the_choice_of_the_others(page):
    add(page, text_file("first.txt", filler(0, 3)))
    expect(page.locator("#files li")).to_contain_text("tokens")
    page.route(
        "**/v1/files", lambda route: route.abort() if route.request.method == "GET" else route.fallback()
    )
    page.reload()
    add(page, text_file("second.txt", filler(3, 3)))
    expect(page.locator("#files li")).to_have_count(1)
    page.unroute("**/v1/files")
    expect(page.locator("#files li")).to_have_count(2)
    expect(page.locator("#files input:checked")).to_have_count(2)


def test_a_plain_chat_has_follow_ups_and_outlives_a_reload(page):
    turn = ask(page, "Well~")
    expect(turn.locator(".answer")).to_have_text("Yes.")
    expect(turn.get_by_text("Hm.")).to_be_hidden()
    turn.get_by_text("Reasoning").click()
    expect(turn.get_by_text("Hm.")).to_be_visible()

    page.locator("#question").fill("Half a th")
    page.reload()
    expect(page.locator("#question")).to_have_value("Half a th")
    assert [message["content"] for message in sent_by(page, "Who?")] == ["Well~", "Yes.", "Who?"]

    button(page, "New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)
    button(page, "Bring back the last chat").click()
    expect(page.locator(".answer")).to_have_text(["Yes.", FACT])
    button(page, "New chat").click()
    assert len(sent_by(page, "Who?")) == 1


def test_an_answer_streams_and_is_stopped(serve, visit):
    server = serve("--max-tokens", "32K")
    page = visit(server)
    expect(ask(page, "Go on").locator(".note")).to_contain_text("repeating itself")
    button(page, "New chat").click()
    # From here on the dots do not end by themselves.
    page.route(
        "**/chat/completions",
        lambda route: route.fallback(post_data=route.request.post_data_json | {"end_loops": False}),
    )
    page.evaluate("""() => new MutationObserver((_, observer) => {
      if (!document.querySelector(".answer")?.textContent) return;
      observer.disconnect();
      document.querySelector("#send").click();
    }).observe(document.body, {subtree: true, characterData: true})""")
    turn = ask(page, "Go on")
    expect(turn.locator(".answer")).to_have_text(re.compile(r"^\.+$"))
    expect(turn.locator(".note")).to_have_text("Stopped.")
    server.wait_for("requests_abandoned_total", lambda count: count == 1)


def test_cuts_doubts_coverage_and_errors_are_said(serve, babbling_model, visit, manual):
    server = serve("--max-tokens", "8", "--max-model-len", "2048", model=babbling_model)
    page = visit(server)
    expect(ask(page, "Go on").locator(".note")).to_contain_text("cut off")
    expect(ask(page, "word " * 1000).locator(".error")).to_contain_text(re.compile("2,?048"))
    # The turn that failed is left out.
    assert [message["content"] for message in sent_by(page, "Who?")][::2] == ["Go on", "Who?"]

    button(page, "New chat").click()
    add(page, manual)
    expect(ask(page, "Where did we walk on day 5?")).to_contain_text("may be wrong")
    page.get_by_label("Whole text").check()
    expect(ask(page, "Summarize.")).to_contain_text(re.compile(r"Went through .* sections"))
    expect(page.get_by_label("Whole text")).not_to_be_checked()

    server.stop()
    expect(ask(page, "Who?").locator(".error")).to_contain_text("cannot be reached")


def test_the_tiers_are_those_of_the_metrics(serve, visit):
    server = serve("--disk", "2G")
    page = visit(server)
    expect(page.locator(".tier").first).to_have_text("GPUnot used")
    for tier in ["RAM", "Disk"]:
        text = page.get_by_role("meter", name=tier).get_attribute("aria-valuetext")
        number, unit = re.fullmatch(r"0 B / ([\d.]+) (\w)iB", text).groups()
        capacity = server.metric(f'tier_capacity_bytes{{tier="{tier.lower()}"}}')
        assert float(number) * 1024 ** " KMGT".index(unit) == pytest.approx(capacity, rel=0.05)


def test_the_key_is_asked_for_once_and_is_in_no_url(serve, visit, manual):
    page = visit(serve(key="sésame"))
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    page.get_by_label("API key").fill("sésame")
    page.keyboard.press("Enter")
    expect(page.locator("#model")).not_to_be_empty()

    page.reload()
    add(page, manual)
    ask(page, QUESTION).locator(".source").first.click()
    expect_fact_in_view(page)
    assert urls
    assert [url for url in urls if "same" in url or "wrong" in url] == []


def test_the_keyboard_is_enough(page, manual):
    def tab_to(target, key="Tab"):
        for _ in range(20):
            if target.evaluate("element => element === document.activeElement"):
                return expect(target).to_have_css("outline-style", "solid")
            page.keyboard.press(key)
        pytest.fail(f"{key} does not reach {target}")

    expect(page.get_by_label("Question")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        tab_to(page.get_by_role("button", name="Add files"), "Shift+Tab")
        page.keyboard.press("Enter")
    chooser.value.set_files(manual)
    expect(button(page, "manual.pdf")).to_be_enabled()
    tab_to(button(page, "Ask"))
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("Tell me.")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type(QUESTION)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(FACT)
    assert page.locator(".question").text_content() == f"Tell me.\n{QUESTION}"

    source = page.locator(".source").first
    tab_to(source, "Shift+Tab")
    page.keyboard.press("Enter")
    expect_fact_in_view(page)
    expect(page.locator("#text")).to_be_focused()
    page.keyboard.press("Escape")
    expect(source).to_be_focused()

    expect(page.get_by_role("toolbar")).to_be_visible()
    for key in ["Shift+Tab", "End", "ArrowLeft", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".target")).to_be_in_viewport()
    expect(page.locator(".target")).to_have_attribute("data-page", "12")


def test_a_phone_needs_no_sideways_scrolling(server, visit):
    def expect_to_fit():
        too_wide = page.evaluate("""() => [...document.querySelectorAll("html, body *")]
          .filter(each => !each.parentElement || getComputedStyle(each).overflowX === "auto")
          .filter(each => each.scrollWidth > each.clientWidth).map(each => each.id || each.tagName)""")
        assert too_wide == []

    page = visit(server, viewport=PHONE, has_touch=True)
    expect(page.locator("#sidebar")).to_be_hidden()
    add(page, text_file("w" * 120 + ".txt", [*filler(0, 200), "x" * 200, FACT]))
    expect(page.locator("#files li")).to_be_visible()
    expect_to_fit()
    turn = ask(page, f"{'y' * 100} {QUESTION}")
    expect(page.locator("#sidebar")).to_be_hidden()
    expect(turn.get_by_role("toolbar")).to_be_visible()
    expect(turn.locator(".answer")).to_be_in_viewport()
    expect_to_fit()
    turn.locator(".source").first.tap()
    expect_fact_in_view(page)
    expect_to_fit()
    button(page, "Files 1").tap()
    expect(page.locator("#files li")).to_be_visible()
    expect(page.locator("#question")).to_be_visible()


def test_chinese_follows_the_browser_and_the_switch(server, visit, manual):
    page = visit(server, locale="zh-CN")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    add(page, manual)

    # The Enter that ends a composition sends nothing.
    page.get_by_label("问题").focus()
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "deng ta", "selectionStart": 7, "selectionEnd": 7})
    session.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
    )
    session.send("Input.insertText", {"text": "灯塔"})
    expect(page.get_by_label("问题")).to_have_value("灯塔")
    assert page.get_by_role("article").count() == 0

    source = ask(page, QUESTION).locator(".source").first
    expect(source).to_contain_text("第 9 页")
    button(page, "English").click()
    expect(source).to_contain_text("page 9")
    page.reload()
    expect(button(page, "Ask")).to_be_visible()
    expect(page.locator("#files li")).to_contain_text("12 pages")
    assert re.findall(r"[\u4e00-\u9fff]+", page.locator("body").inner_text()) == ["中文"]
