"""What `lilith doctor` looks at."""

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
from lilith.sandbox.channel import Call
from lilith.sandbox.kernel import Kernel
from lilith.settings import Settings, load_settings
from lilith.settings.load import SETTING_VARIABLES
from lilith.settings.options import OPTION_VARIABLES
from lilith.tools.browser import chromium
from lilith.tools.web.search import ENGINES, search_order

# MERGED check: Trying a backend for real, on targets made for the purpose.

SECONDS = 10


@dataclass(frozen=True)
class Health:
    backend: str  # the one that started, or else the one asked for
    ok: bool
    detail: str


def self_test(backend: str, image: str) -> Health:
    """Blocks, and runs an event loop of its own."""
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as server:
        workspace, outside = Path(name).resolve() / "workspace", Path(name).resolve() / "outside"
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
            return anyio.run(_try, kernel, attempts)
        except ToolError as error:
            return Health(backend, False, str(error))
        finally:
            kernel.close()


async def _try(kernel: Kernel, attempts: dict[str, str]) -> Health:
    async def failure(code: str) -> str:
        return (await kernel.run(code, SECONDS, _no_tools)).failure

    if problem := await failure("open('inside', 'w').close()"):
        return Health(kernel.backend, False, f"Code cannot write in its workspace: {problem}")
    if allowed := [name for name, code in attempts.items() if not await failure(code)]:
        detail = f"Code can {', '.join(allowed)}. Set LILITH_SANDBOX to native or docker."
        return Health(kernel.backend, False, detail)
    return Health(kernel.backend, True, f"Code cannot {', '.join(attempts)}.")


async def _no_tools(call: Call) -> str:
    raise ToolError("There are no tools here.")


# MERGED checkup: What `lilith doctor` looks at.

MIN_FREE_BYTES = 100 << 20


@dataclass(frozen=True)
class Diagnosis:
    state: Literal["fine", "note", "problem"]
    name: str
    text: str


def examine(model: str | None, call: bool) -> Iterator[tuple[str, list[Diagnosis]]]:
    """Each section as soon as it is known."""
    checks: dict[str, Callable[[Settings], Iterator[Diagnosis]]]
    try:
        settings = load_settings(".env" if Path(".env").is_file() else None, model=model)
    except UsageError as error:
        advice = "Correct or unset it, and run this again: the other checks depend on it."
        yield "Settings", [Diagnosis("problem", "invalid", f"{error} {advice}")]
        settings, checks = Settings(), {"Sandbox (the default)": _sandbox, "Extras": _extras}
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
        } | ({"Trial call": _trial, "Context": _context} if call else {})
    for title, check in checks.items():
        if findings := [replace(f, text=redact(f.text, settings.secrets)) for f in check(settings)]:
            yield title, findings


def _source(settings: Settings, variable: str, otherwise: str = "default") -> str:
    origin = settings.origins.get(variable)
    return f"({variable}, from {origin})" if origin else f"({otherwise})"


def _models(settings: Settings) -> Iterator[Diagnosis]:
    models = Models(settings)
    try:
        source = _source(settings, "LILITH_MODEL", "default of the first provider with a key")
        yield Diagnosis("fine", "main", f"{models.main().name} {source}")
    except UsageError as error:
        yield Diagnosis("problem", "main", str(error))
        return
    if isinstance(main := models.main(), Adapter):
        yield from _account(main, settings)
    for tier in TIERS:
        variable = f"LILITH_{tier.upper().replace('-', '_')}_MODEL"
        try:
            yield Diagnosis("fine", tier, f"{models.tier(tier).name} {_source(settings, variable)}")
        except UsageError as error:
            yield Diagnosis("problem" if variable in settings.origins else "note", tier, str(error))


def _account(main: Adapter, settings: Settings) -> Iterator[Diagnosis]:
    """A cloud's login is not tried here: looking for one can take long, and use the network."""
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
    with suppress(UsageError):  # the first section has told of it
        if window := asyncio.run(Models(settings).main().find_context_window()):
            yield Diagnosis("fine", "main", f"{window:,} tokens")
        else:
            yield Diagnosis("note", "main", "Unknown. Set LILITH_CONTEXT_WINDOW to its tokens.")


def _network(settings: Settings) -> Iterator[Diagnosis]:
    """Only the settings are read: nothing is sent."""
    places = {scheme: f"{scheme}://example.com" for scheme in ("https", "http")}
    with suppress(UsageError):
        if isinstance(main := Models(settings).main(), Adapter):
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
    try:
        proxy = network.proxy_for(url)
    except UsageError as error:
        return Diagnosis("problem", name, str(error))
    except ValueError:
        return Diagnosis(
            "problem", name, "Its base URL is not a valid address. Correct or unset it."
        )
    return Diagnosis("fine", name, f"through {_without_credentials(proxy)}" if proxy else "direct")


def _is_secret(variable: str) -> bool:
    field = SETTING_VARIABLES.get(variable)
    return field is not None and not Settings.model_fields[field].repr


def _keys(settings: Settings) -> Iterator[Diagnosis]:
    for variable, origin in sorted(settings.origins.items()):
        if _is_secret(variable):
            yield Diagnosis("fine", variable, f"set (from {origin})")
    if not any(map(_is_secret, settings.origins)):
        yield Diagnosis("note", "none", "Keys are read from the environment, and from ./.env.")


def _variables(settings: Settings) -> Iterator[Diagnosis]:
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
    scheme, separator, rest = text.partition("://")
    if not separator:
        return text
    user, _, place = rest.rpartition("@")
    if "?" in user or "#" in user:  # there is no telling where the password ends
        return f"{scheme}://…"
    return f"{scheme}://{re.split(r'[?#]', place)[0]}"


def _search(settings: Settings) -> Iterator[Diagnosis]:
    for name in search_order(settings):
        if name == "native":
            yield _native_search(settings)
        elif not (setting := ENGINES[name].setting):
            yield Diagnosis("fine", name, "needs no key")
        elif getattr(settings, setting):
            yield Diagnosis("fine", name, _source(settings, setting.upper()))
        else:
            yield Diagnosis(
                "problem", name, f"Set {setting.upper()}, or drop it from LILITH_SEARCH."
            )


def _native_search(settings: Settings) -> Diagnosis:
    with suppress(UsageError):
        if (main := Models(settings).main()).searches_web:
            return Diagnosis("fine", "native", f"by {main.name}, at a fee for each search")
    remedy = "Use a model of Anthropic, OpenAI or Google, or drop it from LILITH_SEARCH."
    return Diagnosis("problem", "native", f"The main model cannot search. {remedy}")


def _sandbox(settings: Settings) -> Iterator[Diagnosis]:
    health = self_test(settings.sandbox, settings.sandbox_image)
    yield Diagnosis("fine" if health.ok else "problem", health.backend, health.detail)


def _extras(settings: Settings) -> Iterator[Diagnosis]:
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
    if not (targets := destinations(settings)):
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
    home = settings.home
    nearest = next(path for path in (home / "runs", home, *home.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = "Set LILITH_HOME to a writable folder."
        yield Diagnosis("problem", "runs", f"Cannot write {home}: {error.strerror}. {remedy}")
        return
    if (free := shutil.disk_usage(nearest).free) < MIN_FREE_BYTES:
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
