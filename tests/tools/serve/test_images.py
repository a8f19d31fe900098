"""image_url. All that is fetched comes from a server that these tests start on loopback."""

import functools
import http.server
import threading

import openai
import pytest
from pictures import encoded, part, picture
from served import Served

PNG = encoded(picture(1))
WHY = {"type": "text", "text": "Why?"}


class Gallery(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        kind, _, argument = self.path[1:].partition("/")
        if kind == "slow":
            self.server.closing.wait()
            return
        moved = kind == "file" or (kind == "hops" and argument != "0")
        self.send_response(302 if moved else 404 if kind == "absent" else 200)
        if moved:
            self.send_header(
                "Location", f"file:///{argument}" if kind == "file" else f"/hops/{int(argument) - 1}"
            )
        self.end_headers()
        try:
            while kind == "endless":
                self.wfile.write(bytes(65536))
            self.wfile.write(b"<html>" if kind == "page" else PNG)
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


@pytest.fixture
def gallery():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Gallery) as server:
        server.asked, server.closing = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def serve(longreach, tiny_vision_model):
    return functools.partial(Served, longreach, tiny_vision_model, "--threads", "1", "--max-tokens", "12")


def say(server, *parts, **fields):
    return server.chat([{"role": "user", "content": list(parts)}], **fields)


def refusal(server, *parts):
    with pytest.raises(openai.BadRequestError) as error:
        say(server, *parts)
    return error.value.body["message"]


def test_an_image_is_a_shared_prefix_and_other_pixels_are_not(server, serve):
    images = [part(encoded(picture(i))) for i in range(4)]
    first, again = say(server, *images, WHY), say(server, *images, WHY)
    assert first.choices[0].message.content == again.choices[0].message.content
    assert again.usage.prompt_tokens_details.cached_tokens >= 256
    assert server.metric("encoded_tiles_total") == 4 * 5
    other = say(server, part(encoded(picture(9))), *images[1:], WHY)
    assert other.usage.prompt_tokens_details.cached_tokens == 16  # The text before the first image.
    assert other.choices[0].message.content != first.choices[0].message.content
    assert server.metric("encoded_tiles_total") == 5 * 5
    afresh = say(serve("--no-store"), part(encoded(picture(9))), *images[1:], WHY)
    assert other.choices[0].message.content == afresh.choices[0].message.content


def test_a_request_may_limit_the_tiles(server):
    def tokens(**more):
        return say(server, part(PNG, **more), WHY).usage.prompt_tokens

    assert tokens(detail="low") == tokens(max_dynamic_patch=1) < tokens() == tokens(detail="high")
    assert tokens() < tokens(max_dynamic_patch=40)


@pytest.mark.parametrize("place", [0, 7, 20])
def test_a_long_prompt_rereads_some_images_and_all_of_its_words(server, place):
    images = [part(encoded(picture(i))) for i in range(20)]
    reply = say(server, *images[:place], WHY, *images[place:], logprobs=True)
    assert reply.usage.prompt_tokens > 2048
    assert {(source["message"], source["text"]) for source in reply.sources} == {(0, "")}
    assert len(reply.sources) > 1
    assert f"Only {len(reply.sources)} of the 20 images" in server.logged()
    other = say(server, *images[:place], {"type": "text", "text": "How?"}, *images[place:], logprobs=True)
    assert reply.choices[0].logprobs != other.choices[0].logprobs


def test_an_image_of_an_old_question_is_still_found(server):
    messages = [{"role": "user", "content": [part(PNG), WHY]}]
    messages += [{"role": role, "content": "Fine."} for role in ["assistant", "user"] * 5]
    asked = [*messages, {"role": "user", "content": "Tell me of the zebra's stripes."}]
    assert 0 in [source["image"] for source in server.chat(asked, extra_body={"reread": 64}).sources]


def test_a_growing_conversation_is_stored_once(server, longreach):
    images = [part(encoded(picture(i))) for i in range(9)]
    for count in (3, 6, 9):
        say(server, *images[:count], WHY)
    server.stop()
    assert len(longreach.json("store", "ls")) == 1


@pytest.mark.parametrize(("count", "searched"), [(1, 0), (5, 5)])
def test_a_long_conversation_keeps_its_latest_images(server, count, searched):
    messages = []
    for i in range(16):
        messages += [{"role": "user", "content": [part(encoded(picture(i))), WHY]}]
        messages += [{"role": "assistant", "content": "Because."}]

    def ask(first):
        images = [part(encoded(picture(first + i))) for i in range(count)]
        return server.chat([*messages, {"role": "user", "content": images}])

    reply = ask(20)
    places = [(source["message"], source["image"]) for source in reply.sources if not source["text"]]
    assert places == [(32, i) for i in range(searched)]
    assert reply.choices[0].message.content != ask(30).choices[0].message.content


def test_what_is_no_image_is_refused(serve, tmp_path):
    server = serve("--max-image-pixels", "10K")
    (tmp_path / "own.png").write_bytes(PNG)
    assert "reads no file" in refusal(server, part(f"file://{tmp_path}/own.png"))
    assert "reads no file" in refusal(server, part(f"{tmp_path}/own.png"))
    assert "data:image/png;base64" in refusal(server, part("data:image/png;base64,*"))
    assert "not a JPEG, PNG or WebP" in refusal(server, part(b""))
    assert "index 1, in message 0, is a PNG image that is damaged" in refusal(
        server, part(PNG), part(PNG[:300])
    )
    assert "limit is 10240" in refusal(server, part(encoded(picture(1, (200, 100)))))
    assert "1024 images" in refusal(server, *[part("data:;base64,")] * 1025)
    with pytest.raises(openai.BadRequestError, match="messages of the user"):
        server.chat([{"role": "system", "content": [part(PNG)]}, {"role": "user", "content": "Why?"}])


def test_by_default_loopback_is_not_called(serve, gallery):
    server = serve()
    for url in (gallery.url, gallery.url.replace("127.0.0.1", "2130706433")):
        assert "not a public one" in refusal(server, part(f"{url}/image"))
    assert "fetches nothing" in refusal(serve("--image-urls", "none"), part(f"{gallery.url}/image"))
    assert not gallery.asked


def test_fetching_has_limits(serve, gallery, tmp_path):
    server = serve("--image-urls", "any", "--image-timeout", "3", "--max-body", "1M")
    inline = say(server, part(PNG), WHY).choices[0].message.content
    assert say(server, part(f"{gallery.url}/hops/3"), WHY).choices[0].message.content == inline
    (tmp_path / "own.png").write_bytes(PNG)
    for path, message in {
        "hops/4": "over 3 redirects",
        f"file{tmp_path}/own.png": "fetch failed",
        "absent": "status 404",
        "page": "not a JPEG",
        "endless": "--max-body",
        "slow": "took too long",
    }.items():
        assert message in refusal(server, part(f"{gallery.url}/{path}"))


def test_smolvlm_describes_a_photograph(longreach, vision_model, shared_data):
    server = Served(longreach, vision_model)
    photograph = part((shared_data / "images/exif/Landscape_6.jpg").read_bytes(), detail="low")
    reply = say(server, photograph, {"type": "text", "text": "Describe this image."}, max_tokens=40)
    assert "waterfall" in reply.choices[0].message.content
