"""Renders reviews of runs as one HTML page that needs no other file, no script and no network."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from unity_bridge.metrics import schema
from unity_bridge.metrics.overview import CHARTS, Chart
from unity_bridge.report.plot import COLORS, DASHES
from unity_bridge.report.review import Review, differing_settings

MOST_POINTS, MOST_SENSORS_DRAWN = 400, 8


def _axes(height: float) -> Axes:
    axes = Figure(figsize=(4.6, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _as_image(axes: Axes) -> str:
    """Return a chart as an SVG data URL. Charts hold none of the user's text, so no glyph can be missing."""
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode('ascii')}"


def _points(review: Review, *tags: str) -> np.ndarray:
    """Return an array with one row of steps and one row per tag. A long run's points are averaged in groups."""
    rows = [(x.step, *map(x.scalars.get, tags)) for x in review.windows if x.scalars.keys() >= set(tags)]
    groups = np.array_split(np.array(rows, float), min(len(rows), MOST_POINTS)) if rows else []
    return np.array([each.mean(axis=0) for each in groups]).T


def _curve(chart: Chart, reviews: Sequence[Review]) -> str | None:
    series = {index: points for index, each in enumerate(reviews) if (points := _points(each, chart.tag)).size}
    if not series:
        return None
    axes = _axes(2.5)
    for index, (steps, values) in series.items():
        color, dashes = f"C{index % COLORS}", DASHES[index // COLORS % len(DASHES)]
        axes.plot(steps, values, color=color, linestyle=dashes, marker="o" if len(steps) < 4 else None)
    has_band = chart.tag == schema.ROLLOUT_EPISODE_REWARD and len(reviews) == 1
    if has_band and (band := _points(reviews[0], schema.PPO.REWARD_P10, schema.PPO.REWARD_P90)).size:
        axes.fill_between(*band, color="C0", alpha=0.15, linewidth=0, label="80% of episodes")
        axes.legend(frameon=False, fontsize="small")
    axes.set(xlabel="steps", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _as_image(axes)


def _ranges(sensor: dict[str, Any]) -> str:
    axes, (low, high) = _axes(1.7), np.array(sensor["ranges"]).T
    indices, width = np.arange(len(low)), min(6, 150 / len(low))
    axes.axhspan(-1, 1, color="C2", alpha=0.12, linewidth=0)
    axes.vlines(indices, low, high, color="C0", linewidth=width)
    # The dots keep a narrow range visible.
    axes.plot(np.tile(indices, 2), np.r_[low, high], "o", color="C0", markersize=width * 0.85)
    axes.plot(indices[low == high], low[low == high], "x", color="C3", markersize=max(width + 2, 4))
    if max(-low.min(), high.max()) > 10:
        axes.set_yscale("symlog")
        axes.set_ylim(min(2 * low.min(), -2), max(2 * high.max(), 2))
    axes.set(xlabel="index", xlim=(-1, len(low)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, prune="both"))
    return _as_image(axes)


def render(reviews: Sequence[Review]) -> str:
    """Return the report's HTML, with one section per behaviour that shows all of its runs."""
    behaviors = []
    for name in dict.fromkeys(each.behavior for each in reviews):
        own = [each for each in reviews if each.behavior == name]
        curves = [(chart, image) for chart in CHARTS if (image := _curve(chart, own))]
        behaviors.append({"name": name, "reviews": own, "curves": curves, "settings": differing_settings(own)})
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        behaviors=behaviors,
        colors=[to_hex(f"C{index}") for index in range(COLORS)],
        ranges=_ranges,
        most_sensors_drawn=MOST_SENSORS_DRAWN,
    )
