"""Fills a report's template. Users' text is escaped."""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from toolkit.evaluation.summary import Pipeline


def render(template: str, **context: object) -> str:
    """One HTML page that needs no other file."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"num": _number, "pipeline": pipeline_name}
    return environment.get_template(template).render(plotly=get_plotlyjs(), **context)


def pipeline_name(pipeline: Pipeline) -> str:
    return " + ".join(part for part in pipeline if part)


def _number(value: float | None, pattern: str = ".1f") -> str:
    return "\N{EN DASH}" if value is None else format(value, pattern)
