import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.page import address
from support.project import Project, need
from support.served import Served

# It is drawn without a graphics card, so each pixel costs.
SMALL_WINDOW = {"viewport": {"width": 960, "height": 640}}
# A Firefox to use in place of Chromium. It needs Playwright 1.60: 1.66 cannot drive Firefox 157.
FIREFOX = os.environ.get("PITON_TEST_FIREFOX")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server for the tests of a file. Each test makes runs of its own."""
    project = Project(tmp_path_factory.mktemp("served"))
    try:
        server = Served(project)
        yield server
        assert server.stop() == ""
    finally:
        project.close()


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        if FIREFOX:
            env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("firefox"))}
            opened = playwright.firefox.launch(
                channel="moz-firefox", executable_path=FIREFOX, env=env
            )
        else:
            downloaded = shutil.which(playwright.chromium.executable_path)
            program = need(shutil.which("chromium") or downloaded, "chromium")
            opened = playwright.chromium.launch(executable_path=program)
        yield opened
        opened.close()


@pytest.fixture
def tab(browser):
    """Opens addresses. A script error, a CSP violation or a foreign request fails the test."""
    pages, faults = [], []

    def note(said):
        # A refusal is logged as a failure to load, and some tests ask for one.
        if said.type == "error" and "Failed to load" not in said.text:
            faults.append(said.text)

    def visit(address, **settings):
        page = browser.new_page(reduced_motion="reduce", **SMALL_WINDOW | settings)
        page.set_default_timeout(60_000)
        own = ("data:", "blob:", address.partition("#")[0])
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.on("console", note)
        pages.append(page)
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def visit(served, tab):
    def open_run(run, place="", **settings):
        return tab(address(served, run, place), **settings)

    return open_run
