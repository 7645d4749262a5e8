"""report.html, in a real browser. The tests share one tab, and the pages of a few runs."""

import re
import shutil
from pathlib import Path

import pytest
from explaining import needed, poolemu, site
from playwright.sync_api import sync_playwright

from poolemu import properties, reports
from poolemu.reports.page import exchanges, labels, levels, rows

MARKUP = "</script><img src=x onerror=document.title=1><b id=planted>"
LONG = "worker-of-the-physics-department-in-the-north-hall-"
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
# The texts that drawing the timeline writes on a canvas.
WRITTEN = """id => {
  const pen = document.getElementById(id).getContext("2d"), texts = [];
  pen.fillText = text => texts.push(text);
  dispatchEvent(new Event("resize"));
  delete pen.fillText;
  return texts;
}"""
IN_VIEW = """id => {
  const box = document.getElementById(id).getBoundingClientRect();
  const across = box.left >= 0 && box.right <= innerWidth;
  return across && box.height > 0 && box.top >= -1 && box.bottom <= innerHeight + 1;
}"""


@pytest.fixture(scope="module")
def tab():
    program = needed("chromium")
    with sync_playwright() as playwright:
        # The page needs no network, and the browser is given none.
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, trouble = browser.new_page(offline=True, viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.extend([message.text] * (message.type == "error")))
        page.on("request", lambda asked: trouble.extend([asked.url] * (not asked.is_navigation_request())))
        yield page, trouble


@pytest.fixture
def show(tab):
    """Opens a folder's page. The test fails if the page has an error, or asks for anything but itself."""
    page, trouble = tab

    def opened(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    trouble.clear()
    yield opened
    assert trouble == []


def played(folder, *arguments):
    said = poolemu(*arguments, "--out", folder / "out", "--transport", "memory")
    assert said.status in (0, 1), said.err
    return folder / "out"


@pytest.fixture(scope="module")
def denied(tmp_path_factory):
    """claim-denied with 130 jobs, on a page that has room for only 200 messages."""
    folder = tmp_path_factory.mktemp("denied")
    incident = Path(properties.__file__).parent / "scenarios" / "incidents" / "claim-denied"
    shutil.copytree(incident, folder / "site")
    submit = folder / "site" / "hello.sub"
    submit.write_text(re.sub(r"(?m)^queue.*", "queue 130", submit.read_text()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exchanges, "MOST_ROWS", 200)
        return played(folder, "run", folder / "site")


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Two jobs on two desktops with long names. Each step brings another trouble."""
    folder = tmp_path_factory.mktemp("troubled")
    policy = "IS_OWNER = KeyboardIdle < 60\nSTART = KeyboardIdle >= 60\nWANT_SUSPEND = True"
    policy += "\nSUSPEND = KeyboardIdle < 60\nCONTINUE = KeyboardIdle >= 60\nuse FEATURE : StaticSlots"
    policy += "\nSLOTS_CONNECTED_TO_KEYBOARD = 2"
    steps = [
        f"""{{ at = 100, run = "condor_hold -reason '{MARKUP}' 1.0" }}""",
        '{ at = 160, run = "condor_release 1.0" }',
        f'{{ at = 300, fault = "owner-returns", host = "{LONG}1", lasts = 100 }}',
        f'{{ at = 300, fault = "owner-returns", host = "{LONG}2", lasts = 100 }}',
        '{ at = 800, run = "condor_submit lacking.sub" }',
        '{ at = 900, fault = "node-crash", host = "submit", message = "NEW_CLUSTER", lasts = 30 }',
        '{ at = 910, run = "condor_submit job.sub" }',
        '{ at = 1200, fault = "pause", host = "submit", lasts = 50 }',
        '{ at = 1201, run = "condor_q" }',
    ]
    top = f'title = "{MARKUP}"\nuntil = 1300\nrules = ["all.holds < 9", "all.jobs == 3"]'
    path = site(folder, policy, queue=2, program="seconds = 400", steps=steps, nodes=2, cpus=2, top=top)
    path.write_text(path.read_text().replace('name = "node"', f'name = "{LONG}"'))
    lacking = "executable = job.sh\nshould_transfer_files = YES\ntransfer_output_files = nothing\nqueue\n"
    (folder / "lacking.sub").write_text(lacking.replace("job.sh", "quick.sh"))
    path.write_text(f'{path.read_text()}\n[programs."quick.sh"]\nseconds = 1\n')
    return played(folder, "run", path)


def pixels(page, canvas, colour):
    return page.evaluate(PIXELS, [canvas, f"--{colour}"])


def point(page, canvas, at, y=5, click=False):
    """Moves the pointer to that second of a chart, and returns the readout."""
    place = {"x": page.evaluate("xOf", at), "y": y}
    (page.click if click else page.hover)(f"#{canvas}", position=place, force=True)
    return page.text_content("#tip")


def captions(page, style=""):
    return page.locator(f"#sequence text{style}").all_text_contents()


# Messages


def test_a_refused_command_is_marked_and_the_violation_is_shown(show, denied):
    page = show(denied)
    assert "jobs-progress" in page.inner_text("h1")
    assert "hostallow" in page.inner_text("dd.cause")
    assert pixels(page, "queue", "broken") > 10
    page.click("#earlier")
    claims = [text for text in captions(page) if text.startswith("REQUEST_CLAIM")]
    assert claims
    assert all("refused: HOSTALLOW_WRITE" in text and text in captions(page, ".failed") for text in claims)


def test_a_failed_transfer_and_a_command_that_timed_out_are_marked(show, troubled):
    page = show(troubled)
    point(page, "queue", page.evaluate("rows.jobs[2].bars.at(-1).start + 2"), click=True)
    assert any(re.match(r"FILETRANS_DOWNLOAD \(failed: ", text) for text in captions(page, ".failed"))
    point(page, "queue", 1240, click=True)
    failed = "\n".join(captions(page, ".failed"))
    assert "QUERY_JOB_ADS (no reply: timed out)" in failed
    assert "`condor_q` failed after" in failed


def test_a_crash_comes_after_the_message_that_set_it_off(show, troubled):
    page = show(troubled)
    point(page, "queue", 915, click=True)
    said = [text.split(" ")[0] for text in captions(page)]
    assert (
        said.index("NEW_CLUSTER")
        < said.index("fault", said.index("NEW_CLUSTER") - 1)
        == said.index("NEW_CLUSTER") + 2
    )
    assert "NEW_CLUSTER (struck by the fault)" in captions(page, ".failed")
    assert "node-crash" not in point(page, "queue", 902)
    assert "node-crash" in point(page, "queue", 920)


def test_a_click_beyond_the_kept_messages_says_so_and_shows_no_others(show, denied):
    page = show(denied)
    assert re.search(r"leaves out \d", page.inner_text("#messages-omitted"))
    point(page, "queue", 600, click=True)
    assert "The page has no messages of 0h " in page.inner_text("#messages-omitted")
    assert captions(page) == []


# Rows


def test_the_filter_finds_a_job_that_was_released_and_its_bar_tells_the_hold(show, troubled):
    page = show(troubled)
    page.fill("#filter", "held")
    assert page.evaluate(WRITTEN, "jobs") == ["1.0", "2.0"]
    said = point(page, "jobs", 130)
    assert f"Held with code 1: {MARKUP}" in said
    assert "From 100 s to 160 s, for 60 s\nThen released: via condor_release" in said
    page.fill("#filter", "no such thing")
    assert (page.inner_text("#jobs-count"), page.inner_text("#slots-count")) == (
        "0 of 3 jobs",
        "0 of 4 slots",
    )
    assert page.evaluate(WRITTEN, "jobs") == ["No job matches the filter."]


def test_jobs_past_the_hundredth_violation_are_marked_too(show, denied):
    page = show(denied)
    page.fill("#filter", "broke jobs-progress")
    assert page.inner_text("#jobs-count") == "130 jobs"


def test_suspended_jobs_and_an_owners_cores_are_neither_running_nor_free(show, troubled):
    page = show(troubled)
    assert "Suspended on" in point(page, "jobs", 380)
    assert point(page, "queue", 380).splitlines()[1] == "2 suspended"
    assert point(page, "cores", 380).splitlines()[1] == "2 suspended, 2 owner"


def test_wasted_work_waits_and_rules_agree_with_the_figures(show, troubled):
    page = show(troubled)
    assert "Wasted work on" in point(page, "jobs", 50)
    bars = page.evaluate("rows.jobs.flatMap(row => row.bars)")
    marked_s = sum(bar["end"] - bar["start"] for bar in bars if bar["kind"] == "wasted")
    hours = float(page.inner_text(".tiles li:has-text('wasted hours') b"))
    assert marked_s == pytest.approx(hours * 3600, abs=0.5)
    assert sum(map(int, page.locator("#waits td:nth-child(2)").all_inner_texts())) == 3
    assert page.locator("#rules th").all_inner_texts() == ["holds", "holds"]


def test_text_from_the_users_files_stays_text(show, troubled):
    page = show(troubled)
    assert page.inner_text("#title") == MARKUP
    assert MARKUP in point(page, "jobs", 130)
    assert page.locator("img, #planted").count() == 0


# Controls and labels


def test_the_timeline_can_be_used_by_keyboard(show, troubled):
    page = show(troubled)
    page.focus("#filter")
    for key in "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "+":
        page.keyboard.press(key)
    assert page.inner_text("#tip").splitlines()[1].startswith("Job 1.1 of alice")
    assert "Running on" in page.inner_text("#tip")
    assert page.is_enabled("#whole")
    page.keyboard.press("Enter")
    assert "ACTIVATE_CLAIM" in page.text_content("#sequence") or "REQUEST_CLAIM" in page.text_content(
        "#sequence"
    )
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.id") == "jobs"


def test_the_readout_stays_in_the_window_and_a_click_brings_the_diagram_into_it(show, troubled):
    page = show(troubled)
    page.evaluate("document.getElementById('cores').scrollIntoView({block: 'end'}); scrollBy(0, -22)")
    x = page.locator("#cores").bounding_box()["x"] + page.evaluate("xOf(1230)")
    page.mouse.move(x, 795)
    assert page.evaluate(IN_VIEW, "tip")
    page.mouse.click(x, 795)
    assert page.evaluate(IN_VIEW, "sequence")


def test_dragging_zooms(show, troubled):
    page = show(troubled)
    point(page, "jobs", 110)
    page.mouse.down()
    point(page, "jobs", 150)
    page.mouse.up()
    assert pixels(page, "jobs", "wasted") == 0
    page.click("#whole")
    assert pixels(page, "jobs", "wasted") > 100


def test_long_host_names_give_labels_that_differ(show, troubled):
    written = show(troubled).evaluate(WRITTEN, "slots")
    assert len(set(written)) == 4
    assert max(map(len, written)) < 30
    names = [
        f"{a}-compute-node-of-the-north-hall-{b}.{c}.example.org" for a in "ab" for b in "12" for c in "xy"
    ]
    assert len(set(labels.short_hosts(names).values())) == 8


def test_a_long_run_has_one_form_of_time(show, denied):
    page = show(denied)
    times = [text for text in page.evaluate(WRITTEN, "axis") if text[0].isdigit()]
    times += [point(page, "queue", 5281).splitlines()[0], *captions(page, ".start")]
    assert len(times) > 10
    assert all(re.match(r"\dh \d\dm", text) for text in times)


# Other commands, and large runs


def test_diff_shows_old_beside_new_and_shares_against_quotas(show, tmp_path):
    for name, quota in ("old", 2), ("new", 3):
        quotas = f"NUM_SLOTS = 4\nGROUP_NAMES = a, b\nGROUP_QUOTA_a = {quota}\nGROUP_QUOTA_b = {4 - quota}\n"
        (tmp_path / name).write_text(quotas)
    jobs = [word for name in "ab" for word in ("--workload", f"user=u{name} group={name} jobs=3 time=5m")]
    options = "--nodes", "1x4", "--seeds", 2, "--most-tried", 0, "--workers", 1
    page = show(played(tmp_path, "diff", tmp_path / "old", tmp_path / "new", *jobs, *options))
    assert "gains" in page.inner_text("dd.who tr:has-text('group a')")
    assert "loses" in page.inner_text("dd.who tr:has-text('group b')")
    assert page.locator("#old-new .meter").count() == 10
    assert point(page, "share-1", 200).splitlines()[1] == "b: 1 claimed, 2 wanted as well, 1 quota"
    assert pixels(page, "share-1", "quota") > 100


def test_the_page_of_a_check_marks_accepted_failures(show, tmp_path):
    options = "--rule", "all.jobs == 0", "--property", "site-rules", "--accept", tmp_path / "accepted.toml"
    check = "check", site(tmp_path), "--examples", 1, "--fault", "clock-skew", *options
    played(tmp_path, *check, "--accept-new")
    page = show(played(tmp_path, *check))
    assert "but what is accepted" in page.inner_text("h1")
    assert "broke as accepted" in page.inner_text("#coverage li:has-text('site-rules')")
    assert "clock-skew" in page.inner_text("#coverage")


def test_a_known_break_does_not_look_as_if_the_property_held(show, tmp_path):
    checks = {"no-job-lost": 3, "lease-honoured": 0, "log-in-order": 2}
    reports.write_campaign(
        tmp_path, reports.CampaignCoverage(2, {}, checks, known={"log-in-order": ["x"]}), []
    )
    page = show(tmp_path)
    assert "but what is known" in page.inner_text("h1")
    assert page.locator("#coverage li span:last-child").all_inner_texts() == [
        "broke as is known (x)",
        "held",
        "unexercised",
    ]


def test_a_run_that_does_not_fit_keeps_its_troubled_jobs_and_says_what_it_left_out(
    show, tmp_path, monkeypatch
):
    monkeypatch.setattr(rows, "MOST_ROWS", 50)
    monkeypatch.setattr(levels, "MOST_POINTS", 5)
    monkeypatch.setattr("poolemu.emulator.journal.recorder.MOST_MESSAGES", 30)
    steps = ['{ at = 1, run = "condor_hold 1.333 1.777" }']
    page = show(played(tmp_path, "run", site(tmp_path, queue=1000, steps=steps, top="until = 100")))
    assert "room for 50 of the 1,000 jobs" in page.inner_text("#jobs-omitted")
    assert "the journal has no delivered messages after" in page.inner_text("#messages-omitted")
    assert "Means over 20 s" in page.inner_text("h3:has-text('Queue')")
    assert re.fullmatch(r"1 running, 99\d(\.\d)? idle, 2 held", point(page, "queue", 30).splitlines()[1])
    page.fill("#filter", "held")
    assert page.evaluate(WRITTEN, "jobs") == ["1.333", "1.777"]
