"""The errors that Lilith raises on purpose, and the check for a missing optional extra.

Each message gives the cause and the remedy.
"""

from importlib.util import find_spec
from typing import Literal

from lilith.core.usage import Usage

Cause = Literal[
    "outage",  # overload, rate limit, broken connection, cut or empty stream: worth retrying
    "quota",  # a limit that clears, but not within minutes
    "account",  # a bad key, spent credit or unknown model: every further call would fail too
    "overflow",  # the prompt does not fit the model's context
    "refused",  # a blocked or unusable reply, or a request that the provider rejects
    "approval",  # a person has yet to decide
    "phase",  # only the turns of one phase are spent, and the loop can go on
    "strategy",  # a plan or a team failed
    "storage",
    "diverged",
]

# For each optional extra, a module that shows that it is installed.
MODULES = {
    "science": "Bio",
    "browser": "playwright",
    "cluster": "distributed",
    "web": "uvicorn",
    "tracing": "opentelemetry.exporter.otlp",
    "mcp": "mcp",
    "ocr": "rapidocr",
    "bedrock": "boto3",
    "vertex": "google.auth",
    "azure": "azure.identity",
}


class LilithError(Exception):
    """The base of everything that Lilith raises on purpose."""


class UsageError(LilithError):
    """A wrong argument or setting, or a missing key, file or extra."""


class NewerFormatError(UsageError):
    """A journal is sound, but a later release wrote it."""


class HaltError(LilithError):
    """A step could not finish. It has no outcome, so a resumed run tries it again."""

    def __init__(self, message: str, cause: Cause = "refused") -> None:
        super().__init__(message)
        self.cause: Cause = cause


class ModelError(HaltError):
    """A model call failed. `usage` is what the provider billed all the same."""

    def __init__(
        self,
        message: str,
        cause: Cause = "refused",
        *,
        retry_after: float | None = None,
        usage: Usage | None = None,
        cost_usd: float | None = None,
    ) -> None:
        super().__init__(message, cause)
        self.retry_after = retry_after
        self.usage = usage
        self.cost_usd = cost_usd


class StorageError(LilithError):
    """A run's files cannot be written."""


class DivergenceError(LilithError):
    """The program asked for a step that the journal does not hold in that form."""


class ToolError(LilithError):
    """This call cannot be served, though the tool is sound. The model reads the message."""


class ServiceError(ToolError):
    """The service behind a tool is failing. Three in a row suspend the tool for a while."""


def installed(extra: str) -> bool:
    """Return whether an optional extra is installed, without importing it."""
    try:
        return find_spec(MODULES[extra]) is not None
    except ModuleNotFoundError:  # a missing parent package
        return False


def install_hint(extra: str) -> str:
    """Return a sentence that says how to install an extra."""
    return (
        f"In Lilith's folder, install it again as you did, with the extra: `uv tool install "
        f'".[{extra}]"`, `pip install ".[{extra}]"` or `uv sync --inexact --extra {extra}`.'
    )


def require(extra: str, purpose: str) -> None:
    """Raise a UsageError if an extra that `purpose` needs is not installed."""
    if not installed(extra):
        raise UsageError(f"{purpose} needs the {extra} extra. {install_hint(extra)}")
