"""The app's own HTML, in which outside text stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lilith.core.usage import dollars
from lilith.report import filters
from lilith.report.markdown import is_web_address, markdown

FOLDER = Path(__file__).with_name("templates")
PICTURES = (".png", ".jpg", ".jpeg", ".gif")
# Gradio reads an HTML component's value as a template, in which these would mean something.
_INERT = str.maketrans({mark: f"&#{ord(mark)};" for mark in "{}@"})

_templates = Environment(
    loader=FileSystemLoader(FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.tests["web_address"] = is_web_address
_templates.tests["picture"] = lambda path: path.lower().endswith(PICTURES)
_templates.filters.update(
    dollars=dollars, duration=filters.duration, line=filters.line, markdown=markdown
)


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values).encode(errors="replace").decode()


def component(template: str, **values: object) -> str:
    return render(template, **values).translate(_INERT)
