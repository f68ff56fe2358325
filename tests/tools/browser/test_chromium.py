"""Finding the browser that Playwright installed."""

import pytest

from lilith.settings import Settings
from lilith.tools.browser import chromium

MAC = "chrome-mac-arm64/Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing"
OLDER_MAC = "chrome-mac/Chromium.app/Contents/MacOS/Chromium"


@pytest.mark.parametrize("program", [MAC, OLDER_MAC, "chrome-linux64/chrome"])
def test_the_newest_full_browser_comes_before_the_headless_shell(tmp_path, monkeypatch, program):
    monkeypatch.setattr(chromium, "PROGRAMS", ())
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    assert chromium.find(Settings()) is None
    for name in (
        "chromium_headless_shell-1300/chrome-headless-shell-mac-arm64/chrome-headless-shell",
        f"chromium-999/{program}",
        f"chromium-1200/{program}",
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
        assert chromium.find(Settings()) == str(tmp_path / name)
