"""`visit` fails a test on any console error, and on any request beyond the page's own address."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from tests.support.awkward import AWKWARD, NAMES
from tests.support.browser import visit
from tests.support.processes import BIN, command, wait_for
from tests.support.scenarios import write_scenario

pytestmark = pytest.mark.system

EXAMPLES = Path(__file__).parents[3] / "examples"
PICTURE = "document.querySelector('canvas').toDataURL()"


@contextlib.contextmanager
def live(*arguments):
    run = [BIN / "motorcade-hil", *arguments, "--live"]
    with subprocess.Popen(run, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as one:
        try:
            yield one, one.stderr.readline().split()[-1]
        finally:
            one.terminate()


def click_on(page, the_map, name):
    x, y = page.evaluate(f"name => {the_map}.pixel({the_map}.names.indexOf(name))", name)
    page.locator("canvas").first.click(position={"x": x, "y": y})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_draws_offline_and_names_stay_text(browser, awkward_run, width):
    with visit(browser, (awkward_run / "report.html").as_uri(), width) as page:
        assert "Passed" in page.locator("h1").inner_text()
        assert page.locator(".js-plotly-plot").count() == page.locator(".chart").count() >= 7
        servers = page.locator('[aria-label="Load per server"] .ytick').all_text_contents()
        assert set(NAMES) <= {label.strip() for label in servers}
        assert "loss" in page.locator('[aria-label="Delay over time"]').inner_text()
        assert page.locator("#in").count() == 0
        assert fits(page)

        before = page.evaluate(PICTURE)
        page.locator("#moment").fill("1")
        assert page.locator("#clock").inner_text() == "1.0 s"
        assert page.evaluate(PICTURE) != before
        click_on(page, "replays[0].map", "a/#")
        assert page.evaluate("replays[0].names[replays[0].map.selected]") == "a/#"
        page.click("#play")
        wait_for(lambda: float(page.locator("#moment").input_value()) > 1.2)


def test_two_runs_stand_side_by_side(browser, awkward_run, tmp_path):
    changes = ("offload.policy=local", "expect.min_offloaded=1")
    command(
        "motorcade-hil", "run", awkward_run / "resolved.toml", "--out", tmp_path, "--set", *changes
    )
    assert command("motorcade-hil", "report", awkward_run, tmp_path).returncode == 0
    with visit(browser, (tmp_path / "versus.html").as_uri()) as page:
        assert page.locator("h1").all_inner_texts() == ["✓ Passed", "✕ Failed"]
        differences = page.locator("section").first.locator("tbody").inner_text()
        assert differences.split() == [
            "offload.policy",
            "random",
            "local",
            "expect.min_offloaded",
            "1",
        ]
        assert page.locator('[aria-label="Delay distribution"] .scatterlayer .trace').count() == 2
        assert page.locator("canvas").count() == 2


@pytest.mark.parametrize(
    ("part", "charted", "title"),
    [
        ("committee", "wins", "Rounds won, by algorithm"),
        ("learning", "accuracy", "Accuracy on held-out data"),
    ],
)
def test_the_report_charts_a_committee_and_learning(browser, tmp_path, part, charted, title):
    shorter = ["--set", "duration_s=6"] * (part == "committee")
    command("motorcade-hil", "run", EXAMPLES / f"{part}.toml", "--out", tmp_path, *shorter)
    points = json.loads((tmp_path / "summary.json").read_text())[part][charted]
    with visit(browser, (tmp_path / "report.html").as_uri()) as page:
        assert page.locator(f'[aria-label="{title}"] .point').count() == len(points) > 0


@pytest.mark.parametrize("runtime", ["sim", "process"])
def test_the_live_page_follows_a_run_to_its_verdict(browser, tmp_path, runtime):
    vehicles = dict(list(AWKWARD.items())[:4])
    duration_s = 100 if runtime == "sim" else 12
    scenario = write_scenario(
        tmp_path, vehicles, tasks_per_s=2, runtime=runtime, duration_s=duration_s
    )
    with (
        live("run", scenario, "--out", tmp_path / "run") as (run, url),
        visit(browser, url) as page,
    ):
        page.get_by_text("on the road").wait_for()
        first = wait_for(lambda: page.evaluate("map.scene.places.get(0)"))
        wait_for(lambda: page.evaluate("map.scene.places.get(0)")[0] > first[0])
        click_on(page, "map", "client")
        page.locator("tr.chosen").wait_for()
        for name in NAMES[:3]:
            page.locator("#vehicle").get_by_text(name, exact=True).first.wait_for()
        page.fill("#find", "<script>")
        assert page.locator("#vehicle h2").inner_text() == "<script>"
        page.set_viewport_size({"width": 360, "height": 700})
        assert fits(page)
        if runtime == "sim":
            page.select_option("#pace", "0")
            page.get_by_text("0.0×").wait_for()  # noqa: RUF001
            page.select_option("#pace", "max")
        else:
            page.get_by_text("harness lag").wait_for()
        page.get_by_text("The run is over").wait_for(timeout=90_000)
        run.wait()
    verdict = json.loads((tmp_path / "run/summary.json").read_text())["verdict"]
    assert (verdict, run.returncode) in {("passed", 0), ("invalid", 3)}  # a browser may cause lag
    assert "'=1+1" in (tmp_path / "run/tasks.csv").read_text()


def test_the_live_page_shows_coalitions(browser, tmp_path):
    with (
        live("run", EXAMPLES / "learning.toml", "--out", tmp_path) as (_, url),
        visit(browser, url) as page,
    ):
        page.select_option("#pace", "max")
        formed = wait_for(lambda: page.evaluate("map.scene.coalitions?.flat()"))
        assert len(set(formed)) == len(formed) > 1
        assert None not in formed


def test_a_reproduction_draws_its_figures(browser, tmp_path):
    done = command(
        "motorcade-hil", "reproduce", "coalition", "--seeds", 2, "--jobs", 1, "--out", tmp_path
    )
    assert done.returncode == 0
    with visit(browser, (tmp_path / "report.html").as_uri(), 360) as page:
        assert page.locator(".js-plotly-plot").count() == 4
        assert fits(page)
