"""report.html, in a real browser."""

import contextlib

import pytest
from explaining import needed, poolemu, site
from playwright.sync_api import sync_playwright

MARKUP = "</script><img src=x onerror=document.title=1><b id=planted>"
# How many pixels of a canvas have the colour of a CSS variable.
PIXELS = """([id, name]) => {
  const canvas = document.getElementById(id);
  const colour = getComputedStyle(document.body).getPropertyValue(name);
  const wanted = colour.match(/\\w\\w/g).map(n => parseInt(n, 16));
  const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  let found = 0;
  for (let i = 0; i < data.length; i += 4) found += wanted.every((n, j) => Math.abs(data[i + j] - n) < 6);
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    program = needed("chromium")
    with sync_playwright() as playwright:
        # The page needs no network, and the browser is given none.
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@contextlib.contextmanager
def opened(browser, folder):
    """Fails if the page has an error, or asks for anything but itself."""
    address, trouble = (folder / "report.html").as_uri(), []
    with browser.new_context(offline=True, viewport={"width": 1100, "height": 1800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.extend([message.text] * (message.type == "error")))
        page.on("request", lambda request: trouble.extend({request.url} - {address}))
        page.goto(address)
        yield page
    assert trouble == []


def pixels(page, canvas, colour):
    return page.evaluate(PIXELS, [canvas, f"--{colour}"])


@pytest.fixture(scope="module")
def lost(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lost")
    assert poolemu("run", "lost-output", "--out", folder).status == 1
    return folder


def test_the_page_shows_the_account_the_jobs_the_fault_and_the_violation(browser, lost):
    with opened(browser, lost) as page:
        assert "output-returned" in page.inner_text("h1")
        assert "unchecked-output" in page.inner_text("dd.cause")
        assert page.inner_text("#jobs-count") == "24 jobs"
        for canvas in "jobs", "slots", "queue", "cores":
            assert pixels(page, canvas, "running") > 1000
            assert pixels(page, canvas, "broken") > 10
        diagram = page.text_content("#sequence")
        assert "FILETRANS_DOWNLOAD" in diagram
        assert "output-returned broke" in diagram


def test_the_timeline_can_be_filtered_zoomed_and_asked(browser, lost):
    with opened(browser, lost) as page:
        page.fill("#filter", "1.23")
        assert page.inner_text("#jobs-count") == "1 of 24 jobs"
        box = page.locator("#jobs").bounding_box()
        x, y = box["x"] + 170, box["y"] + 5
        page.mouse.move(x, y)
        assert page.inner_text("#tip").splitlines()[1:3] == ["Job 1.23, in the end completed", "Idle"]
        page.mouse.click(x, y)
        assert "ACTIVATE_CLAIM" in page.text_content("#sequence") or "NEGOTIATE" in page.text_content(
            "#sequence"
        )
        page.mouse.down()
        page.mouse.move(x + 60, y)
        page.mouse.up()
        assert pixels(page, "jobs", "running") == 0
        page.click("#whole")
        assert pixels(page, "jobs", "running") > 0


def test_a_lasting_fault_is_a_band_and_a_lost_message_is_marked(browser, tmp_path):
    steps = [
        '{ at = 0, fault = "socket-close", message = "ACTIVATE_CLAIM" }',
        '{ at = 100, fault = "pause", host = "submit", lasts = 50 }',
    ]
    poolemu("run", site(tmp_path, steps=steps, program="seconds = 200"), "--out", tmp_path)
    with opened(browser, tmp_path) as page:
        assert page.evaluate("run.faults.map(f => [f.label, f.end - f.start])") == [
            ["socket-close", 0],
            ["pause", 50],
        ]
        page.locator("#axis").click(position={"x": 165, "y": 5})
        assert "ACTIVATE_CLAIM (closed)" in page.text_content("#sequence")


def test_text_from_the_users_files_stays_text(browser, tmp_path):
    submit = f'periodic_hold = JobStatus == 2\nperiodic_hold_reason = "{MARKUP}"'
    scenario = site(tmp_path, submit=submit, program="seconds = 900", top=f'title = "{MARKUP}"')
    poolemu("run", scenario, "--out", tmp_path)
    with opened(browser, tmp_path) as page:
        assert page.inner_text("#title") == MARKUP
        assert MARKUP in page.inner_text("dd.events")
        assert MARKUP in page.evaluate("run.words")
        assert page.locator("img, #planted").count() == 0


def test_10000_jobs_make_a_small_page_of_few_elements(browser, tmp_path):
    poolemu("run", site(tmp_path, queue=10_000, cpus=4, top="until = 100"), "--out", tmp_path / "out")
    assert (tmp_path / "out" / "report.html").stat().st_size < 1_500_000
    with opened(browser, tmp_path / "out") as page:
        assert page.inner_text("#jobs-count") == "10,000 jobs"
        assert page.locator("*").count() < 600
        assert pixels(page, "jobs", "idle") > 100_000


def test_the_page_of_a_check_shows_its_coverage(browser, tmp_path):
    assert poolemu("check", "--examples", 2, "--fault", "clock-skew", "--out", tmp_path).status == 0
    with opened(browser, tmp_path) as page:
        assert "2 examples" in page.inner_text("header")
        assert "clock-skew" in page.inner_text("#coverage")
        assert "unexercised" in page.inner_text("tr:has-text('lease-honoured')")
