"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sceneadapt.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    """Return a page. A file name that is no valid text is spelled with escapes."""
    return (
        _TEMPLATES.get_template(template).render(values).encode(errors="backslashreplace").decode()
    )
