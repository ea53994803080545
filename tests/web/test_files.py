"""Files, when the server, the disk or the browser lets them down."""

import pytest
from playwright.sync_api import expect

from harness import spoken
from harness.audio import silence, wav
from harness.page import ONLY_LOOPBACK, Tab
from harness.server import wait_until
from tests.programs import needs_program
from tests.server.helpers import HELLO
from tests.web.site import FAILING, KEY, large


@pytest.fixture
def lasting_tab(browser, site, tmp_path):
    """With a profile on disk. A private window, as in other tests, makes no copy of a file."""
    launch = browser.browser_type.launch_persistent_context
    options = {"executable_path": needs_program("chromium"), "args": [ONLY_LOOPBACK]}
    with launch(tmp_path / "profile", **options) as context:
        tab = Tab(context.new_page())
        tab.page.goto(site.url)
        tab.give_key(KEY)
        yield tab


@pytest.mark.slow
def test_failed_files_are_retried_and_a_growing_job_leaves_the_reader_alone(tab, site, file):
    page, names = tab.page, [*spoken.SENTENCES, "garden", "train"]
    page.set_viewport_size({"width": 400, "height": 280})
    with site.switches.on(FAILING):
        tab.choose(file("hello.wav", HELLO))
        expect(tab.button("Retry")).to_be_visible()
    expect(tab.listed).to_contain_text("The server failed while transcribing")
    tab.button("Retry").click()
    expect(tab.paragraphs).to_contain_text("welcome")

    tab.go_to_start()
    with site.switches.on(FAILING):
        tab.choose(file("meeting.wav", large(names)))
        expect(tab.button("Retry")).to_be_visible()
    job_id = site.jobs()[0]["id"]
    with site.switches.on("stand still"):
        tab.button("Retry").click()
        wait_until(lambda: site.jobs()[0]["status"] == "running")
        assert site.jobs()[0]["id"] == job_id
        page.reload()
        expect(tab.button("Play")).to_be_visible()
        # The job is faster than the page's polls, so its parts are made up.
        segments = [{"text": f" Sentence {n}.", "start": 9 * n, "end": 9 * n + 1} for n in range(8)]
        replies = [segments[:6]]

        def growing(route):
            part = replies.pop(0) if replies else []
            route.fulfill(json={"status": "running", "position": 1, "segments": part})

        page.route("**/v1/jobs/*?since=*", growing)
        expect(tab.paragraphs.nth(4)).to_be_attached()
        tab.paragraphs.nth(2).evaluate("words => scrollBy(0, words.getBoundingClientRect().top)")
        top_px = tab.paragraphs.nth(2).bounding_box()["y"]
        replies.append(segments[6:])
        expect(tab.paragraphs).to_have_count(8)
        assert tab.paragraphs.nth(2).bounding_box()["y"] == top_px == pytest.approx(0, abs=1)
        page.unroute("**/v1/jobs/*?since=*")
    expect(tab.status).to_have_text("Done")
    assert spoken.landmarks_in(tab.text) == names
    assert tab.paragraphs.nth(2).bounding_box()["y"] == pytest.approx(top_px, abs=2)

    page.clock.install()
    tab.button("Remove").click()
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        page.clock.fast_forward(11_000)
    assert site.server.http.get(f"/v1/jobs/{job_id}").status_code == 404


@pytest.mark.slow
def test_small_files_outlive_a_restart_even_if_they_were_moved(
    lasting_tab, site, file, tmp_path, ffmpeg
):
    tab = lasting_tab
    file("long.wav", wav(spoken.samples("train"), silence(150)))
    assert len(ffmpeg("-i long.wav long.flac")) < 1e6
    short, job_count = file("short.wav", HELLO), len(site.jobs())
    with site.switches.on("stand still"):
        tab.choose(short, tmp_path / "long.flac")
        wait_until(lambda: len(site.jobs()) > job_count and site.server.metric("requests_running"))
        expect(tab.status).to_have_text("Transcribing")
        wait_until(lambda: tab.stored_count("audio") == 2)
        short.rename(tmp_path / "moved.wav")
        site.server.close()
    site.start()
    expect(tab.paragraphs).to_contain_text("welcome")
    expect(tab.button("Play")).to_be_visible()
    tab.page.get_by_role("link", name="long.flac").click()
    expect(tab.paragraphs).to_contain_text("train")
    assert (len(site.jobs()), site.jobs()[0]["status"]) == (job_count + 1, "done")


@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "speech.test"], ids=["locks", "no locks"])
def test_two_tabs_send_a_file_once_and_both_show_the_work(context, site, file, host):
    sent = []
    context.on("request", lambda request: request.url.endswith("/v1/jobs") and sent.append(request))
    first, second = tabs = [Tab(context.new_page()) for _ in range(2)]
    for tab in tabs:
        tab.page.goto(site.url.replace("127.0.0.1", host))
        tab.give_key(KEY)
    assert first.page.evaluate("Boolean(navigator.locks)") == (host == "127.0.0.1")
    before = site.jobs()
    with site.switches.on("stand still"):
        first.choose(file("talk.wav", large(["train"])))
        expect(second.listed).to_contain_text("Transcribing")
        second.page.wait_for_timeout(4000)  # in which it would take over, if it were going to
        first.page.close()
    second.page.get_by_role("link", name="talk.wav").click()
    expect(second.status).to_have_text("Done")
    assert len(sent) == 1
    second.page.clock.install()
    second.button("Remove").click()
    with second.page.expect_response(lambda reply: reply.request.method == "DELETE"):
        second.page.clock.fast_forward(11_000)
    assert site.jobs() == before


@pytest.mark.slow
def test_a_film_with_no_room_in_the_browser_and_then_no_server(tab, site, file, tmp_path, ffmpeg):
    page = tab.page
    other = file("hello.wav", HELLO)
    ffmpeg("-f lavfi -i color=teal:160x90:r=2 -i hello.wav -t 2 -c:a pcm_s16le film.mkv")
    with (tmp_path / "film.mkv").open("ab") as film:
        film.write(bytes(1_000_000))
    quota = {"origin": site.url.removesuffix("/speech"), "quotaSize": 500_000}
    page.context.new_cdp_session(page).send("Storage.overrideQuotaForOrigin", quota)
    page.route("**/web/api/sound", lambda route: route.abort())
    page.reload()
    tab.transcribe(tmp_path / "film.mkv")
    expect(page.locator("#dock")).to_contain_text("may be out of step with the words")
    assert tab.stored_count("audio") == 0
    page.reload()
    page.unroute("**/web/api/sound")
    expect(tab.paragraphs).to_contain_text("welcome")
    tab.choose(other, button="Choose the file again")
    expect(tab.notice).to_contain_text("That is another file")
    tab.choose(tmp_path / "film.mkv", button="Choose the file again")
    expect(page.locator("video")).to_be_visible()
    shows = """(text) => [...document.querySelector("video").textTracks].some(
      (track) => track.mode === "showing" && track.cues[0]?.text.includes(text))"""
    tab.wait_for(shows, "welcome")

    tab.button("Correct").click()
    with site.frozen():
        tab.paragraphs.fill("Hello, and goodbye.")
        page.get_by_text("Download", exact=True).click()
        page.get_by_role("button", name="SRT").click()
        expect(tab.notice).to_contain_text("The server does not answer. Copy text works")
        expect(page.locator("#subtitles-note")).to_contain_text("The server does not answer")
    tab.wait_for(shows, "Hello, and goodbye.")
    expect(page.locator("#subtitles-note")).to_be_hidden()
