import os
import shutil

import numpy as np
import pytest

from mmmcia.structures import Crops, Scene, View
from mmmcia.utils.images import write_image

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1366,900"
)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.arguments.extend([*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"])
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with its sandbox
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture(params=[(1366, 768), (390, 844)], ids=["laptop", "phone"])
def screen(browser, request):
    """The browser at each size. A script error, or a page wider than the screen, fails the test."""
    width, height = request.param
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get_log("browser")
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="session")
def make_scene():
    """A scene from each camera's identities, with one row of boxes on a black 240×120 image."""

    def make(name, cameras, labelled=True):
        views = []
        for camera, identities in cameras.items():
            boxes = np.array([[10, 40, 49, 99]]) + np.arange(len(identities))[:, None] * (60.0, 0, 60, 0)
            labels = np.array(list(identities), str) if labelled else None
            views.append(View(camera, boxes, np.zeros((120, 240, 3), np.uint8), identities=labels))
        return Scene(name, tuple(views))

    return make


@pytest.fixture
def make_crops(tmp_path):
    """Crops of the given identities; crop i is a flat blue of 100 + 5i."""

    def make(identities, camera="1"):
        paths = [tmp_path / f"{index}.png" for index in range(len(identities))]
        for index, path in enumerate(paths):
            write_image(path, np.full((20, 30, 3), (0, 0, 100 + 5 * index), np.uint8))
        return Crops(np.array(paths, str), np.array(list(identities), str), np.full(len(paths), camera))

    return make
