"""The checks of `lilith doctor`: models, keys, network, search, sandbox, extras and data folder."""

import asyncio
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import anyio

from lilith.agent import Agent
from lilith.cli.terminal import env_file
from lilith.core import errors, network
from lilith.core.errors import LilithError, ToolError, UsageError
from lilith.core.journal import redact
from lilith.core.usage import Usage, dollars
from lilith.memory.store import Memory, own_memory
from lilith.providers import clouds, prices
from lilith.providers.adapter import Adapter
from lilith.providers.endpoint import endpoint_of
from lilith.providers.registry import TIERS, Models
from lilith.report.tracing import destinations
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.sandbox.backends import Confinement
from lilith.sandbox.channel import KernelCall
from lilith.sandbox.kernel import Kernel
from lilith.settings import Settings, load_settings
from lilith.settings.load import SETTING_VARIABLES
from lilith.settings.options import OPTION_VARIABLES
from lilith.tools.browser import chromium
from lilith.tools.web.search import ENGINES, search_order

PROBE_SECONDS = 10

MIN_FREE_BYTES = 100 << 20


@dataclass(frozen=True)
class SandboxHealth:
    """The result of testing a sandbox backend."""

    backend: str  # the one that started, or else the one asked for
    ok: bool
    detail: str


def self_test(backend: str, image: str) -> SandboxHealth:
    """Start a sandbox, and check that code in it cannot reach files or a port outside.

    The file and the port are made for the test. This blocks, and runs an event loop of its own.
    """
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as server:
        workspace = Path(name).resolve() / "workspace"
        outside = Path(name).resolve() / "outside"
        workspace.mkdir()
        outside.write_text("private")
        attempts = {
            "read outside files": f"open({str(outside)!r}).read()",
            "write outside files": f"open({str(outside)!r}, 'a').close()",
            "change their mode": f"import os; os.chmod({str(outside)!r}, 0o600)",
            "use the network": f"import socket; socket.create_connection({server.getsockname()})",
        }
        kernel = Kernel(backend, Confinement(workspace, image))
        try:
            return anyio.run(_probe, kernel, attempts)
        except ToolError as error:
            return SandboxHealth(backend, False, str(error))
        finally:
            kernel.close()


async def _probe(kernel: Kernel, attempts: dict[str, str]) -> SandboxHealth:
    """Check that code can write in its workspace, and that each of the `attempts` fails."""

    async def failure(code: str) -> str:
        return (await kernel.run(code, PROBE_SECONDS, _no_tools)).failure

    if problem := await failure("open('inside', 'w').close()"):
        return SandboxHealth(
            kernel.backend, False, f"Code cannot write in its workspace: {problem}"
        )
    allowed = [name for name, code in attempts.items() if not await failure(code)]
    if allowed:
        detail = f"Code can {', '.join(allowed)}. Set LILITH_SANDBOX to native or docker."
        return SandboxHealth(kernel.backend, False, detail)
    return SandboxHealth(kernel.backend, True, f"Code cannot {', '.join(attempts)}.")


async def _no_tools(call: KernelCall) -> str:
    raise ToolError("There are no tools here.")


@dataclass(frozen=True)
class Diagnosis:
    """One line of the doctor's output."""

    state: Literal["fine", "note", "problem"]
    name: str
    text: str


def examine(model: str | None, call: bool) -> Iterator[tuple[str, list[Diagnosis]]]:
    """Run the checks, and yield each section's title and findings as soon as they are known."""
    checks: dict[str, Callable[[Settings], Iterator[Diagnosis]]]
    try:
        settings = load_settings(env_file(), model=model)
    except UsageError as error:
        advice = "Correct or unset it, and run this again: the other checks depend on it."
        yield "Settings", [Diagnosis("problem", "invalid", f"{error} {advice}")]
        settings = Settings()
        checks = {"Sandbox (the default)": _sandbox, "Extras": _extras}
    else:
        checks = {
            "Models": _models,
            "Keys": _keys,
            "Settings": _variables,
            "Network": _network,
            "Search, in order": _search,
            "Sandbox": _sandbox,
            "Extras": _extras,
            "Tracing": _tracing,
            "Data folder": _data_folder,
        }
        if call:
            checks |= {"Trial call": _trial, "Context": _context}
    for title, check in checks.items():
        findings = [
            replace(found, text=redact(found.text, settings.secrets)) for found in check(settings)
        ]
        if findings:
            yield title, findings


def _source(settings: Settings, variable: str, otherwise: str = "default") -> str:
    """Return, in brackets, where a variable was set."""
    origin = settings.origins.get(variable)
    if origin:
        return f"({variable}, from {origin})"
    return f"({otherwise})"


def _models(settings: Settings) -> Iterator[Diagnosis]:
    """Report the main model and the model of each tier."""
    models = Models(settings)
    try:
        source = _source(settings, "LILITH_MODEL", "default of the first provider with a key")
        yield Diagnosis("fine", "main", f"{models.main().name} {source}")
    except UsageError as error:
        yield Diagnosis("problem", "main", str(error))
        return
    main = models.main()
    if isinstance(main, Adapter):
        yield from _account(main, settings)
    for tier in TIERS:
        variable = f"LILITH_{tier.upper().replace('-', '_')}_MODEL"
        try:
            yield Diagnosis("fine", tier, f"{models.tier(tier).name} {_source(settings, variable)}")
        except UsageError as error:
            if variable in settings.origins:
                yield Diagnosis("problem", tier, str(error))
            else:
                yield Diagnosis("note", tier, str(error))


def _account(main: Adapter, settings: Settings) -> Iterator[Diagnosis]:
    """Report on the main model's cloud login and price.

    The login is not tried, since looking for one can take long and use the network.
    """
    provider = main.provider
    if provider.login and not clouds.has_credentials(endpoint_of(provider, settings)):
        told = f"Your cloud login is used, and --call tries it. To sign in, {provider.login}."
        yield Diagnosis("note", "login", told)
    if provider.name == "azure":
        told = "That of the model behind the deployment, which Azure names in each reply."
        yield Diagnosis("note", "price", f"{told} LILITH_PRICES overrides it.")
    elif prices.cost_of(main.name, Usage(), settings) is None:
        remedy = f"Set LILITH_PRICES={main.name}=INPUT/OUTPUT, in dollars per million tokens."
        yield Diagnosis("note", "price", f"Unknown, so no cost cap holds. {remedy}")


def _context(settings: Settings) -> Iterator[Diagnosis]:
    """Report the size of the main model's context window."""
    with suppress(UsageError):  # the first section has told of it
        if window := asyncio.run(Models(settings).main().find_context_window()):
            yield Diagnosis("fine", "main", f"{window:,} tokens")
        else:
            yield Diagnosis("note", "main", "Unknown. Set LILITH_CONTEXT_WINDOW to its tokens.")


def _network(settings: Settings) -> Iterator[Diagnosis]:
    """Report the proxies and certificates that the settings name. Nothing is sent."""
    places = {scheme: f"{scheme}://example.com" for scheme in ("https", "http")}
    with suppress(UsageError):
        main = Models(settings).main()
        if isinstance(main, Adapter):
            places["main model"] = endpoint_of(main.provider, settings).url
    routes = [_route(name, url) for name, url in places.items() if url]
    problems = {route.text: route for route in routes if route.state == "problem"}  # each once
    yield from problems.values() or routes
    try:
        network.tls_context()
        yield Diagnosis("fine", "certificates", network.custom_ca() or "the system's")
    except UsageError as error:
        yield Diagnosis("problem", "certificates", str(error))


def _route(name: str, url: str) -> Diagnosis:
    """Report whether a URL is reached directly or through a proxy."""
    try:
        proxy = network.proxy_for(url)
    except UsageError as error:
        return Diagnosis("problem", name, str(error))
    except ValueError:
        return Diagnosis(
            "problem", name, "Its base URL is not a valid address. Correct or unset it."
        )
    if proxy:
        return Diagnosis("fine", name, f"through {_without_credentials(proxy)}")
    return Diagnosis("fine", name, "direct")


def _is_secret(variable: str) -> bool:
    field = SETTING_VARIABLES.get(variable)
    return field is not None and not Settings.model_fields[field].repr


def _keys(settings: Settings) -> Iterator[Diagnosis]:
    """Report which keys are set and where, without their values."""
    for variable, origin in sorted(settings.origins.items()):
        if _is_secret(variable):
            yield Diagnosis("fine", variable, f"set (from {origin})")
    if not any(map(_is_secret, settings.origins)):
        yield Diagnosis("note", "none", "Keys are read from the environment, and from ./.env.")


def _variables(settings: Settings) -> Iterator[Diagnosis]:
    """Report the settings' warnings, and every set variable that is no secret."""
    for warning in settings.warnings:
        yield Diagnosis("note", "warning", warning)
    for variable, origin in sorted(settings.origins.items()):
        if not _is_secret(variable):
            if variable in OPTION_VARIABLES:
                value = getattr(settings.options, OPTION_VARIABLES[variable])
            else:
                value = getattr(settings, SETTING_VARIABLES[variable])
            shown = ",".join(value) if isinstance(value, tuple) else str(value)
            yield Diagnosis("fine", variable, f"{_without_credentials(shown)} (from {origin})")


def _without_credentials(text: str) -> str:
    """Remove a URL's user, password, query and fragment. Other text is unchanged."""
    scheme, separator, rest = text.partition("://")
    if not separator:
        return text
    user, _, place = rest.rpartition("@")
    if "?" in user or "#" in user:  # there is no telling where the password ends
        return f"{scheme}://…"
    return f"{scheme}://{re.split(r'[?#]', place)[0]}"


def _search(settings: Settings) -> Iterator[Diagnosis]:
    """Check that each search engine in use has its key."""
    for name in search_order(settings):
        if name == "native":
            yield _native_search(settings)
            continue
        setting = ENGINES[name].setting
        if not setting:
            yield Diagnosis("fine", name, "needs no key")
        elif getattr(settings, setting):
            yield Diagnosis("fine", name, _source(settings, setting.upper()))
        else:
            remedy = f"Set {setting.upper()}, or drop it from LILITH_SEARCH."
            yield Diagnosis("problem", name, remedy)


def _native_search(settings: Settings) -> Diagnosis:
    with suppress(UsageError):
        main = Models(settings).main()
        if main.searches_web:
            return Diagnosis("fine", "native", f"by {main.name}, at a fee for each search")
    remedy = "Use a model of Anthropic, OpenAI or Google, or drop it from LILITH_SEARCH."
    return Diagnosis("problem", "native", f"The main model cannot search. {remedy}")


def _sandbox(settings: Settings) -> Iterator[Diagnosis]:
    health = self_test(settings.sandbox, settings.sandbox_image)
    yield Diagnosis("fine" if health.ok else "problem", health.backend, health.detail)


def _extras(settings: Settings) -> Iterator[Diagnosis]:
    """Report which optional extras are installed."""
    for extra in errors.MODULES:
        if not errors.installed(extra):
            yield Diagnosis("note", extra, "Not installed.")
        elif extra == "browser" and not chromium.find(settings):
            remedy = "Run `playwright install chromium`, or set LILITH_BROWSER to the program."
            yield Diagnosis(
                "problem" if settings.browser else "note", extra, f"No Chromium. {remedy}"
            )
        else:
            yield Diagnosis("fine", extra, "installed")
    if not all(map(errors.installed, errors.MODULES)):
        yield Diagnosis("note", "to add one", errors.install_hint("NAME"))


def _tracing(settings: Settings) -> Iterator[Diagnosis]:
    """Report the trace collectors, and any that is only partly configured."""
    targets = destinations(settings)
    if not targets:
        yield Diagnosis("note", "off", "No collector is set, as by OTEL_EXPORTER_OTLP_ENDPOINT.")
    for target in targets:
        if errors.installed("tracing"):
            yield Diagnosis("fine", target.name, _without_credentials(target.url))
        else:
            remedy = errors.install_hint("tracing")
            yield Diagnosis("problem", target.name, f"It needs the tracing extra. {remedy}")
    if bool(settings.arize_space_id) != bool(settings.arize_api_key):
        yield Diagnosis("note", "Arize", "Off: it needs both ARIZE_SPACE_ID and ARIZE_API_KEY.")
    if settings.langsmith_tracing and not settings.langsmith_api_key:
        yield Diagnosis("note", "LangSmith", "Off: it needs LANGSMITH_API_KEY.")


def _data_folder(settings: Settings) -> Iterator[Diagnosis]:
    """Check that the data folder is writable and has room, and that the memory opens."""
    home = settings.home
    nearest = next(path for path in (home / "runs", home, *home.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = "Set LILITH_HOME to a writable folder."
        yield Diagnosis("problem", "runs", f"Cannot write {home}: {error.strerror}. {remedy}")
        return
    free = shutil.disk_usage(nearest).free
    if free < MIN_FREE_BYTES:
        remedy = "Free some space, as with `lilith runs prune`."
        yield Diagnosis("problem", "runs", f"{home} has only {free >> 20} MB free. {remedy}")
    else:
        source = _source(settings, "LILITH_HOME")
        yield Diagnosis("fine", "runs", f"{home} {source}, {free / (1 << 30):.1f} GB free")
    try:
        Memory(own_memory(home)).recent("fact", 1)
    except LilithError as error:
        yield Diagnosis("problem", "memory", str(error))


def _trial(settings: Settings) -> Iterator[Diagnosis]:
    """Ask the main model one small question, which is paid for."""
    plain = settings.with_options(builtin_tools=(), memory=False, check_citations=False)
    run = Run(Agent(), plain.model_copy(update={"max_retries": 0}))
    try:
        result = asyncio.run(run.start(Question("Reply with one word: ready")))
    except LilithError as error:
        yield Diagnosis("problem", "main", str(error))
        return
    if result.answer:
        cost = dollars(result.cost_usd)
        yield Diagnosis("fine", "main", f"answered in {result.seconds:.1f} s, {cost}")
    else:
        yield Diagnosis("problem", "main", str(result.error))
