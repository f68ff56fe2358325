"""Finding Chromium, and running it with no way out but the guarding proxy."""

import json
import logging
import os
import re
import shutil
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, cast

import anyio
import platformdirs

from lilith.core import network
from lilith.core.concurrency import in_thread
from lilith.core.errors import ServiceError, installed
from lilith.settings import Settings
from lilith.tools.http.client import user_agent

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Playwright

WIDTH = 1280
HEIGHT = 1600
PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
# The full browser comes first, since the headless shell accepts no custom certificates.
PLAYWRIGHT_PROGRAMS = (
    "chromium-*/*/chrome",
    "chromium-*/*/*.app/Contents/MacOS/*",
    "chromium_headless_shell-*/*/*headless?shell",
)
NO_BYPASS = "<-loopback>"  # by default, loopback and link-local addresses skip a proxy
# Chromium describes each form to this host. What skips the proxy finds no address, and so fails.
SHUT_OUT = "content-autofill.googleapis.com"
FLAGS = (
    "--proxy-server=http://nowhere.invalid",  # for Chromium's own calls to its maker
    f"--proxy-bypass-list={NO_BYPASS}",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    # The full browser reads the first, and the headless shell the second.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=1024",
)
NO_WEBRTC = "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection"

logger = logging.getLogger(__name__)


def available(settings: Settings) -> bool:
    """Return whether the browser extra is installed and Chromium can be found."""
    return installed("browser") and find(settings) is not None


def find(settings: Settings) -> str | None:
    """Return the path of the configured or installed Chromium, or None."""
    if settings.browser:
        return shutil.which(os.path.expanduser(settings.browser))
    return next(filter(None, map(shutil.which, [*PROGRAMS, *_playwright_programs()])), None)


def _playwright_programs() -> list[str]:
    """Return the browsers that Playwright has installed, the newest of each kind first."""
    folder = _playwright_folder()

    def revision(program: Path) -> int:
        return int(re.sub(r"\D", "", program.relative_to(folder).parts[0]) or 0)

    programs: list[Path] = []
    for pattern in PLAYWRIGHT_PROGRAMS:
        programs += sorted(folder.glob(pattern), key=revision, reverse=True)
    return list(map(str, programs))


def _playwright_folder() -> Path:
    """Return where Playwright keeps its browsers. A setting of 0 means inside its own package."""
    named = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    if not named:
        return platformdirs.user_cache_path("ms-playwright")
    package = find_spec("playwright")
    if named == "0" and package and package.origin:
        return Path(package.origin).parent / "driver" / "package" / ".local-browsers"
    return Path(named).absolute()


@asynccontextmanager
async def new_context(program: str, proxy_port: int) -> AsyncIterator["BrowserContext"]:
    """Start a browser, yield a private window of it, and end the browser with the block.

    If this process is killed, Playwright's driver finds its pipe closed, and ends the browser.
    """
    from playwright.async_api import async_playwright

    with TemporaryDirectory(prefix="lilith-", ignore_cleanup_errors=True) as home:
        await in_thread(partial(_write_preferences, Path(home)))
        playwright = await async_playwright().start()
        try:
            browser = await _launch(playwright, program, home)
            context = await browser.new_context(
                user_agent=f"Mozilla/5.0 Chrome/{browser.version} Safari/537.36 {user_agent()}",
                viewport={"width": WIDTH, "height": HEIGHT},
                proxy={
                    "server": f"http://127.0.0.1:{proxy_port}",
                    "bypass": f"{NO_BYPASS},{SHUT_OUT}",
                },
                service_workers="block",
            )
            await context.add_init_script(NO_WEBRTC)
            yield context
        finally:
            with anyio.CancelScope(shield=True):
                await playwright.stop()  # it ends the browser, and waits for that


def _write_preferences(profile: Path) -> None:
    """Write a profile that trusts the user's certificates and downloads PDFs.

    Chromium takes extra certificate authorities only from a profile, not from the environment.
    """
    preferences = {
        "certificates": {"ca_certificates": _authorities()},
        "plugins": {"always_open_pdf_externally": True},  # so that a PDF is downloaded
    }
    (profile / "Default").mkdir()
    (profile / "Default" / "Preferences").write_text(json.dumps(preferences))


def _authorities() -> list[str]:
    """Return the user's own certificates, each in Base64."""
    named = network.custom_ca()
    if not named:
        return []
    return [b64encode(certificate).decode() for certificate in network.certificates_in(named)]


async def _launch(playwright: "Playwright", program: str, home: str) -> "Browser":
    """Start Chromium with its sandbox if possible, and otherwise without."""
    from playwright.async_api import Error

    launch = partial(
        playwright.chromium.launch_persistent_context,
        user_data_dir=home,
        executable_path=program,
        args=FLAGS,
        env={"HOME": home, "PATH": os.defpath},  # no keys
    )
    try:
        return cast("Browser", (await launch(chromium_sandbox=True)).browser)
    except Error:  # as root, and in most containers
        logger.warning("Chromium cannot use its own sandbox here, so it runs without.")
    try:
        return cast("Browser", (await launch(chromium_sandbox=False)).browser)
    except Error as error:
        raise ServiceError(
            "Chromium could not be started. The user can name another with LILITH_BROWSER."
        ) from error
