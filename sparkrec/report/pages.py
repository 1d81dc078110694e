"""Fills a template. Whatever goes into it is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkrec.report.charts import figure


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("sparkrec.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format}
    return environment.get_template(template).render(values)
