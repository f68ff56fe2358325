"""Reports as single HTML files."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from lilith.core.journal import Journal
from lilith.report import filters
from lilith.report.pictures import Pictures
from lilith.report.run import RunView

MAX_TEXT_CHARS = 20_000  # of each text in a step


def run_report(journal: Journal) -> str:
    """The page for one run, finished or not."""
    return _render("run.html", run=RunView(journal), pictures=Pictures(), most=MAX_TEXT_CHARS)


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
    templates.tests["web_address"] = filters.is_web_address
    templates.filters.update(
        around=filters.around,
        cut=filters.cut,
        duration=filters.duration,
        line=filters.line,
        markdown=filters.markdown,
        moment=filters.moment,
        money=filters.money,
        grouped="{:,}".format,
        percent="{:.0%}".format,
    )
    return templates
