"""Line charts as SVG, drawn by pygal and styled by the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import tostring

import pygal


@dataclass(frozen=True)
class Chart:
    title: str
    names: list[str]  # of its lines
    svg: str


def line_chart(
    title: str,
    labels: Sequence[object],
    series: Mapping[str, Sequence[float | None]],
    from_zero: bool = False,
) -> Chart | None:
    """None unless there are two points to join. A series may be shorter than `labels`."""
    if len(labels) < 2 or sum(v is not None for each in series.values() for v in each) < 2:
        return None
    chart = pygal.Line(width=340, height=160, margin=8, show_legend=False, truncate_label=-1)
    chart.config(include_x_axis=from_zero, min_scale=2, max_scale=5, value_formatter=figure)
    chart.x_labels, chart.show_minor_x_labels = list(map(str, labels)), False
    chart.x_labels_major_count = max(2, 44 // (max(map(len, chart.x_labels)) + 4))
    for name, values in series.items():
        tips = (
            value is not None and f"{x}: {figure(value)}"
            for x, value in zip(labels, values, strict=False)
        )
        chart.add(name, [{"value": v, "label": tip} for v, tip in zip(values, tips, strict=True)])
    drawing = chart.render_tree().find("g")  # without its scripts and style sheets
    return Chart(title, list(series), tostring(drawing, encoding="unicode"))


def figure(value: float) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g}M"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4g}"
