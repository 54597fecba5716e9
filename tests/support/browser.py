"""Headless Chromium, which fails a test on any console error and on any outside request."""

import contextlib

from playwright.sync_api import sync_playwright

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@contextlib.contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)
        yield browser
        browser.close()


@contextlib.contextmanager
def visit(browser, url, width=1280, height=800):
    """Any request that is not for `url`, or below it, is stopped and counts as a complaint."""
    complaints = []

    def refuse(route):
        complaints.append(f"asked for {route.request.url}")
        route.abort()

    page = browser.new_page(viewport={"width": width, "height": height})
    page.route(lambda asked: not asked.startswith(url), refuse)
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    try:
        page.goto(url)
        yield page
    finally:
        page.close()
        assert not complaints, complaints
