"""One agent's browser, with its cookies and tabs. It starts at its first use."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio

from lilith.core.errors import ServiceError, ToolError
from lilith.core.rate_limits import rate_limiter_of
from lilith.settings import Settings
from lilith.tools.browser import chromium
from lilith.tools.browser.controls import ControlNumbers, PageSnapshot, is_error_page, snapshot_of
from lilith.tools.http.address_guard import RefusedError, parse_url
from lilith.tools.http.client import ELSEWHERE

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Dialog, Download, Page, Request, Response


AWAITED_REQUESTS = ("document", "script", "xhr", "fetch")
MAX_DIALOGS = 3
MAX_DIALOG_CHARS = 500

MAX_SECONDS = 60.0  # for one step of a call, once the browser has started
SETTLE_SECONDS = 12.0  # for a page that never stops loading things
QUIET_SECONDS = 0.6  # longer than the pause that a search box makes before it asks
POLL_SECONDS = 0.1
MAX_BUSY_BROWSERS = 2  # in the whole process
MAX_TABS = 5
BLANK = "about:blank"
LOST = "The browser was closed, and its page is lost."

IS_LOADING = r"""() => document.readyState === "loading"
  || /^(loading|searching|please wait)[\w ]{0,20}(…|\.\.\.)$/im.test(document.body?.innerText)
  || [...document.querySelectorAll("[aria-busy=true]")].some((part) => part.checkVisibility())"""


@dataclass
class BrowserActivity:
    """The requests, failed replies, dialogs and downloads of a browser during one call."""

    answer: str | None = None  # for the page's dialogs, which None declines
    pending: set["Request"] = field(default_factory=set)
    last_event: float = field(default_factory=anyio.current_time)
    navigations: list["Request"] = field(default_factory=list)
    failed: list["Response"] = field(default_factory=list)
    dialogs: list[str] = field(default_factory=list)
    downloads: list["Download"] = field(default_factory=list)

    def began(self, request: "Request") -> None:
        if request.resource_type in AWAITED_REQUESTS:
            self.pending.add(request)
        if request.is_navigation_request():
            self.navigations.append(request)

    def ended(self, request: "Request") -> None:
        if request in self.pending:
            self.pending.remove(request)
            self.last_event = anyio.current_time()

    def answered(self, response: "Response") -> None:
        if response.status >= 400 and response.request.resource_type in ("xhr", "fetch"):
            self.failed.append(response)

    async def asked(self, dialog: "Dialog") -> None:
        """Answer a dialog at once, since it blocks the page, and record its words."""
        from playwright.async_api import Error

        accepts = self.answer is not None or dialog.type in ("alert", "beforeunload")
        if dialog.message and len(self.dialogs) < MAX_DIALOGS:
            verdict = "accepted" if accepts else "declined"
            said = dialog.message[:MAX_DIALOG_CHARS]
            self.dialogs.append(f'A dialog ({dialog.type}, {verdict}) said: "{said}"')
        with suppress(Error):  # the page has gone
            if accepts:
                await dialog.accept(self.answer or dialog.default_value)
            else:
                await dialog.dismiss()


class BrowserSession:
    """One agent's browser, with the state that lasts from one call to the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stack = AsyncExitStack()
        self._lock = anyio.Lock()
        self._context: BrowserContext | None = None
        self.activity = BrowserActivity()
        self.numbers = ControlNumbers()
        self.numbers_hold = True  # false while the model knows only an earlier browser's
        self.asked = ""  # the URL that was last opened
        self.shown: PageSnapshot | None = None  # the page as the model last saw it
        self.has_acted = False  # since that URL was opened
        self.pictured: float | None = None  # the `load_time` of the last screenshot's page
        self._is_settled = True

    @property
    def page(self) -> "Page":
        """Return the newest tab, or raise ToolError if there is none."""
        if not self._tabs:
            raise ToolError("The page has closed itself. Open one with browse.")
        return self._tabs[-1]

    @property
    def _tabs(self) -> list["Page"]:
        return self._context.pages if self._context else []

    def is_at(self, url: str) -> bool:
        """Return whether the page that the model last saw is this URL's, and is still open."""
        if not (self.shown and self._tabs) or is_error_page(self.page.url):
            return False
        names = [self.shown.url, self.shown.url.partition("#")[0]]
        if not self.has_acted:
            names.append(self.asked)
        return url.rstrip("/") in (name.rstrip("/") for name in names)

    async def aclose(self) -> None:
        self._context = self.shown = None
        with anyio.CancelScope(shield=True):
            await self._stack.aclose()

    @asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """Hold the browser for one call, with a time limit, and turn its errors into ToolErrors.

        Calls made together get the browser in their order.
        """
        from playwright.async_api import Error

        async with self._lock, rate_limiter_of("Chromium").turn(0, MAX_BUSY_BROWSERS):
            try:
                with anyio.fail_after(MAX_SECONDS) as self._limit:
                    yield
            except TimeoutError as error:
                await self.aclose()
                raise ToolError(
                    f"The page did not render within {MAX_SECONDS:g} s. {LOST} {ELSEWHERE}"
                ) from error
            except Error as error:
                if await self._responds():
                    raise ToolError(f"The browser says: {error.message.splitlines()[0]}") from error
                await self.aclose()
                raise ToolError(f"The page crashed or kept navigating. {LOST}") from error

    def renew_time(self) -> None:
        """Give the call its whole time again, for a further step."""
        self._limit.deadline = anyio.current_time() + MAX_SECONDS

    def begin(self, answer: str | None = None, *, keep_waiting: bool = False) -> None:
        """Start recording a new call's activity. Dialogs get `answer`, or are declined if None."""
        earlier = self.activity
        self.activity = BrowserActivity(answer)
        self.activity.downloads = earlier.downloads  # those that began between two calls
        if keep_waiting:
            self.activity.pending = earlier.pending
        self._proxy.renew()

    async def open(self, url: str) -> bool:
        """Open a URL, and return True. For a file, download it and return False."""
        from playwright.async_api import Error

        context = self._context or await self._start()
        self.begin()
        page = self.page if self._tabs else await context.new_page()
        try:
            await page.goto(url, wait_until="commit", timeout=0)
        except Error as error:
            await self.settle()
            if self.activity.downloads:
                return False
            raise self._unreachable(error.message) from error
        await self.settle()
        for tab in self._tabs:
            if tab != page:
                await tab.close()
        self.asked = url
        self.has_acted = False
        self.numbers_hold = True
        return True

    async def back(self) -> None:
        """Go to the previous page, or from a tab's first page to the tab that opened it."""
        page = self.page
        history = await (await page.context.new_cdp_session(page)).send("Page.getNavigationHistory")
        if any(entry["url"] != BLANK for entry in history["entries"][: history["currentIndex"]]):
            await page.go_back(wait_until="commit", timeout=0)
        elif len(self._tabs) > 1:
            await page.close()
        else:
            raise ToolError("There is no earlier page to go back to.")

    async def load_time(self) -> float:
        """Return when the page was loaded, which tells it from other pages and other loads."""
        return float(await self.page.evaluate("performance.timeOrigin"))

    async def scroll_to(self, top: int) -> None:
        """Move the window to the page's left edge, `top` pixels down."""
        await self.page.evaluate("top => scrollTo({top, left: 0, behavior: 'instant'})", top)

    async def settle(self) -> None:
        """Wait until the page has what it asked for, and has stopped saying that it loads."""
        activity = self.activity
        self._is_settled = False
        activity.last_event = anyio.current_time()
        with anyio.move_on_after(SETTLE_SECONDS):
            while not self._is_settled:
                await anyio.sleep(POLL_SECONDS)
                if anyio.current_time() - activity.last_event > QUIET_SECONDS:
                    self._is_settled = not activity.pending and not await self._is_loading()
        await self._close_spare_tabs()

    async def snapshot(self) -> PageSnapshot:
        """Return a snapshot with numbered controls, or raise ToolError if no page is shown."""
        from playwright.async_api import Error

        if is_error_page(self.page.url):
            raise self._unreachable()
        try:
            snapshot = await snapshot_of(self.page.main_frame)
        except Error:  # it has just navigated
            await self.settle()
            snapshot = await snapshot_of(self.page.main_frame)
        self.numbers.give(snapshot.controls)
        return snapshot

    async def status(self) -> int:
        """Return the page's HTTP status if it loaded during this call, and otherwise 200."""
        request = self._last_navigation()
        response = request and request not in self.activity.pending and await request.response()
        return response.status if response else 200

    def losses(self) -> list[str]:
        """Return notes on why parts of the page may be missing."""
        notes = [f"It got HTTP {r.status} from {r.url[:200]}" for r in self.activity.failed[:1]]
        if any(isinstance(error, RefusedError) for error in self._proxy.errors.values()):
            notes.append("Its requests to private addresses were refused.")
        if self._proxy.is_spent:
            notes.append("It loads more than the limit allows, so parts may be missing.")
        if not self._is_settled:
            notes.append("It was still loading.")
        return notes

    async def _start(self) -> "BrowserContext":
        """Start the proxy and the browser, and begin recording the browser's events."""
        from lilith.tools.browser.proxy import GuardingProxy

        program = chromium.find(self._settings)
        if not program:
            raise ServiceError("Chromium was not found. The user can name it with LILITH_BROWSER.")
        self._proxy = GuardingProxy(self._settings.allow_hosts)
        with anyio.CancelScope(shield=True):  # what is half started could not be ended
            port = await self._proxy.start()
            self._stack.push_async_callback(self._proxy.aclose)
            context = await self._stack.enter_async_context(chromium.new_context(program, port))
        self.renew_time()
        context.on("request", lambda request: self.activity.began(request))
        context.on("requestfinished", lambda request: self.activity.ended(request))
        context.on("requestfailed", lambda request: self.activity.ended(request))
        context.on("response", lambda response: self.activity.answered(response))
        context.on("dialog", lambda dialog: self.activity.asked(dialog))
        context.on("download", lambda download: self.activity.downloads.append(download))
        self._context = context
        return context

    async def _is_loading(self) -> bool:
        from playwright.async_api import Error

        try:
            return bool(await self.page.evaluate(IS_LOADING))
        except Error:  # it has just navigated
            return True

    async def _responds(self) -> bool:
        from playwright.async_api import Error

        with suppress(Error, ToolError), anyio.move_on_after(SETTLE_SECONDS):
            return bool(await self.page.evaluate("true"))
        return False

    async def _close_spare_tabs(self) -> None:
        """Close the oldest tabs beyond the limit, and a tab that only started a download."""
        tabs = self._tabs
        for tab in tabs[:-MAX_TABS]:
            await tab.close()
        if len(tabs) > 1 and self.activity.downloads and tabs[-1].url in ("", BLANK):
            await tabs[-1].close()

    def _last_navigation(self) -> "Request | None":
        from playwright.async_api import Error

        for request in reversed(self.activity.navigations):
            try:
                if request.frame == self.page.main_frame:
                    return request
            except Error:  # a new tab's first request is made before the tab has a frame
                return request
        return None

    def _unreachable(self, message: str = "") -> ToolError:
        """Return the error that explains why the last navigation gave no page."""
        request = self._last_navigation()
        if not request:
            return ToolError("The page could not be loaded. Go back, or open another with browse.")
        refusal = self._proxy.errors.get(parse_url(request.url).raw_host.decode())
        if refusal:
            return refusal
        found = re.search(r"net::\w+", request.failure or message)
        cause = found[0] if found else "it gave no page"
        if cause == "net::ERR_CERT_AUTHORITY_INVALID":
            cause += " (behind an office's proxy, the user can name its CA in SSL_CERT_FILE)"
        return ToolError(f"Cannot render {request.url}: {cause}. {ELSEWHERE}")
