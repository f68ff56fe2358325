"""Exporting a finished run's trace to the configured collectors.

OpenTelemetry is imported only when there is something to send.
"""

import logging
import threading
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

import anyio

from lilith.core import errors
from lilith.core.journal import Journal
from lilith.settings import Settings
from lilith.settings.schema import MIN_SECRET_CHARS

WAIT_SECONDS = 1.8
ARIZE = "https://otlp.arize.com"
LANGSMITH = "https://api.smith.langchain.com"

Pairs = tuple[tuple[str, str], ...]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Collector:
    """A service that takes spans over OTLP, with the resource attributes that it needs."""

    name: str
    url: str
    headers: Pairs = field(repr=False)
    resource: Pairs


def destinations(settings: Settings) -> list[Collector]:
    """Return the collectors that the settings turn on."""
    found = []
    service = ("service.name", settings.otel_service_name)
    url = settings.otlp_traces_endpoint
    if not url and settings.otlp_endpoint:
        url = _traces_url(settings.otlp_endpoint)
    if url:
        headers = _headers(settings.otlp_traces_headers or settings.otlp_headers or "")
        found.append(Collector("OTLP", url, headers, (service,)))
    if settings.arize_space_id and settings.arize_api_key:
        url = _traces_url(settings.arize_endpoint or ARIZE)
        headers = (
            ("authorization", settings.arize_api_key),
            ("arize-space-id", settings.arize_space_id),
        )
        project = ("openinference.project.name", settings.arize_project)
        found.append(Collector("Arize", url, headers, (service, project)))
    if settings.langsmith_tracing and settings.langsmith_api_key:
        url = _traces_url(settings.langsmith_endpoint or LANGSMITH, "/otel")
        headers = (
            ("x-api-key", settings.langsmith_api_key),
            ("langsmith-project", settings.langsmith_project),
        )
        found.append(Collector("LangSmith", url, headers, (service,)))
    return found


async def export(journal: Journal, settings: Settings, since: int) -> None:
    """Send what was added to the journal after its first `since` records. It never raises."""
    targets = destinations(settings)
    if not targets:
        return
    if not errors.installed("tracing"):
        _warn_of_missing_extra()
        return
    # The settings know a list of headers as one secret, but a page may show just the token.
    headers = _headers(f"{settings.otlp_headers},{settings.otlp_traces_headers}")
    secrets = list(settings.secrets)
    for _, value in headers:
        secrets += [word for word in value.split() if len(word) >= MIN_SECRET_CHARS]
    # Use daemon threads, not a pool, so that a hanging collector cannot delay the exit.
    senders = [
        threading.Thread(target=_send, args=(journal, since, secrets, target), daemon=True)
        for target in targets
    ]
    with anyio.move_on_after(WAIT_SECONDS, shield=True):
        for sender in senders:
            sender.start()
        while any(sender.is_alive() for sender in senders):
            await anyio.sleep(0.01)


def _traces_url(base: str, prefix: str = "") -> str:
    """Complete a service's address, which may be given with all, part or none of the path."""
    for path in ("/v1/traces", "/v1"):
        if base.endswith(prefix + path):
            return f"{base.removesuffix(path)}/v1/traces"
    return f"{base.removesuffix(prefix)}{prefix}/v1/traces"


def _headers(listed: str) -> Pairs:
    """Parse OpenTelemetry's list of headers, `name=value,name=value`."""
    headers = []
    for item in listed.split(","):
        name, equals, value = item.partition("=")
        if equals:
            headers.append((unquote(name).strip().lower(), unquote(value).strip()))
    return tuple(headers)


def _send(journal: Journal, since: int, secrets: list[str], target: Collector) -> None:
    """Send the spans to one collector, and log a warning if that fails."""
    try:
        from lilith.report.spans import send, spans

        sent = send(spans(journal, since), secrets, target.url, target.headers, target.resource)
    except Exception:
        logger.warning("The spans for %s could not be made.", target.name, exc_info=True)
    else:
        if not sent:
            logger.warning("%s did not take the spans of %s.", target.name, journal.header.run_id)


@cache
def _warn_of_missing_extra() -> None:
    logger.warning("Tracing needs the tracing extra. %s", errors.install_hint("tracing"))
