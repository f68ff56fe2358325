"""Reports as single HTML files."""

import base64
import gzip
import hashlib
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.report import batch, filters
from lilith.report.markdown import is_web_address, markdown
from lilith.report.pictures import Pictures
from lilith.report.run import RunView

MAX_TEXT_CHARS = 20_000  # of each text in a step
MAX_BATCH_TEXT_CHARS = 1500


def run_report(journal: Journal) -> str:
    """The page for one run, finished or not."""
    return _render("run.html", run=RunView(journal), pictures=Pictures(), most=MAX_TEXT_CHARS)


def batch_report(score: Mapping[str, Any]) -> str:
    """The page for a batch, with every run in it. `score` is what `gaia score --json` prints."""
    script = _render("batch.js")
    return _render(
        "batch.html",
        score=score,
        name=Path(score["folder"]).name,
        packed=partial(_packed_run, Pictures()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _packed_run(pictures: Pictures, path: str) -> str:
    """Compressed, so that the file is small and a browser parses only the run that is opened."""
    try:
        run = RunView(Journal.read(Path(path)))
        page = _render("article.html", run=run, pictures=pictures, most=MAX_BATCH_TEXT_CHARS)
    except UsageError as error:
        page = Markup("<p>{}</p>").format(error)
    return base64.b64encode(gzip.compress(page.encode(errors="replace"), 6, mtime=0)).decode()


def _render(template: str, **values: object) -> str:
    # Half a surrogate pair, as a model may send, cannot be written as UTF-8.
    return _templates().get_template(template).render(values).encode(errors="replace").decode()


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("lilith.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.tests["web_address"] = is_web_address
    templates.filters.update(
        around=filters.around,
        cut=filters.cut,
        duration=filters.duration,
        failures=batch.failures,
        histogram=batch.histogram,
        result=batch.result,
        line=filters.line,
        markdown=markdown,
        moment=filters.moment,
        money=filters.money,
        grouped="{:,}".format,
        percent="{:.0%}".format,
    )
    return templates
