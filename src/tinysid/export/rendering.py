"""Filling in the templates."""

import functools
import re
import textwrap
from typing import Any

import jinja2

from tinysid.export.c_layout import quoted, string_literal
from tinysid.export.walk import caption

GLUE = "\0"


def _statement(text: str, indent: int) -> str:
    """A statement in lines of 120 columns, broken only after a comma or before a term."""
    glued = re.sub(r"(?<!,) (?![-+] )", GLUE, text)
    lines = textwrap.wrap(
        glued,
        120,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace(GLUE, " ")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tinysid.export"),
        autoescape=jinja2.select_autoescape(["xml.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quoted": quoted, "string_literal": string_literal, "statement": _statement}
    environment.globals["caption"] = caption
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template + ".j2").render(context)
