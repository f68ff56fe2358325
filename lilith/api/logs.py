"""A run's records as lines of the `lilith` logger."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from lilith.core.journal import redact
from lilith.core.records import End, Event, Header, Progress, Record, Step
from lilith.settings import Settings

LOG_BYTES = 2 << 20
OLD_LOGS = 3

logger = logging.getLogger("lilith")
logger.addHandler(logging.NullHandler())


def log_record(run_id: str, news: Record | Progress) -> None:
    match news:
        case Header():
            logger.info("%s starts on %s", run_id, news.options.get("model"))
        case Step(kind="tool", value=value):
            verdict = f"{value['fate']} by {value['guard']}" if "guard" in value else value["fate"]
            logger.info("%s %s %r: %s", run_id, news.key, value["call"]["name"], verdict)
        case Event(kind="retry" | "halt" | "warning" | "injection"):
            level = logging.INFO if news.cause == "approval" else logging.WARNING
            logger.log(level, "%s %s %s: %r", run_id, news.key, news.kind, news.text)
        case End():
            logger.info("%s ends %s", run_id, news.outcome.status)


def open_log_file(settings: Settings) -> None:
    """For the command line. A program that imports Lilith sets up logging as it likes."""

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return redact(super().format(record), settings.secrets)

    root = logging.getLogger()
    if any(isinstance(handler, RotatingFileHandler) for handler in root.handlers):
        return
    logging.raiseExceptions = False  # a full disk is reported once, by the journal
    with suppress(OSError):
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = settings.home / "lilith.log"
    handler = RotatingFileHandler(path, "a", LOG_BYTES, OLD_LOGS, "utf-8", delay=True)
    handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(name)s %(message)s"))
    root.addHandler(handler)  # on the root, so that libraries' warnings stay off the terminal
    logger.setLevel(logging.INFO)
