"""Offline HTML pages: one file, with no script and nothing to fetch. Every value is escaped."""

import functools
import math
from typing import Any

import jinja2

from tinysid.display.drawing import svg


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e7 else f"{value:.{digits}g}".replace("inf", "∞")


def percent(share: float | None) -> str:
    return "–" if share is None or math.isnan(share) else number(100 * share) + "%"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tinysid.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": svg, "number": number, "percent": percent, "count": "{:,}".format}
    return environment


def render(template: str, **values: Any) -> str:
    """Fill in a file of `templates/`. A page extends page.html, and may use the macros in parts.html."""
    return _environment().get_template(template).render(values)
