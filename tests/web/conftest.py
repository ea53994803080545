import contextlib

import pytest

from harness import spoken
from harness.audio import silence, wav
from harness.firefox import firefox
from harness.page import Hands, Tab, chromium
from tests.programs import needs_program
from tests.server.helpers import THREE
from tests.web.site import KEY, Site


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    running = Site(tmp_path_factory.mktemp("site"))
    yield running
    running.server.close()


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    voice = tmp_path_factory.mktemp("voice") / "voice.wav"
    voice.write_bytes(wav(silence(0.5), spoken.in_a_row(THREE[:2], 1.2), silence(200)))
    with chromium(
        needs_program("chromium"), "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}",
    ) as running:  # fmt: skip
        yield running


@pytest.fixture(scope="package")
def other_browser():
    with firefox(needs_program("firefox-esr"), needs_program("pulseaudio")) as running:
        yield running


@pytest.fixture
def context(browser, site):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        errors, requested = [], []
        context.on("weberror", lambda error: errors.append(error.error.stack))
        context.on("request", lambda request: requested.append(request.url.removeprefix("blob:")))
        yield context
        assert errors == []
        assert [url for url in requested if f":{site.server.port}/" not in url[:30]] == []


@pytest.fixture
def locked_tab(context, site):
    tab = Tab(context.new_page())
    tab.page.goto(site.url)  # as the server's log gives it
    return tab


@pytest.fixture
def tab(locked_tab):
    return unlocked(locked_tab)


def unlocked(tab):
    tab.give_key(KEY)
    tab.expect_text("#server", "Model tiny")
    return tab


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def open_tab(request, site):
    """Opens the page in each browser. The tabs of one test share their storage."""

    def opened(url=site.url):
        hands = Hands(new_page())
        hands.page.goto(url)
        return unlocked(hands)

    with contextlib.ExitStack() as stack:
        errors = []
        if request.param == "chromium":
            new_page = request.getfixturevalue("context").new_page
        else:
            browser = request.getfixturevalue("other_browser")
            new_page = stack.enter_context(browser.new_context())
            errors = browser.errors = []
        yield opened
        assert errors == []


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write
