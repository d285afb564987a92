"""Renders reviews of runs as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from unity_bridge.diagnosis.windows import REWARD_PART
from unity_bridge.metrics.overview import CHARTS
from unity_bridge.report import charts
from unity_bridge.report.review import Review, differing_settings

# A chart takes about a tenth of a second to draw.
MOST_SENSORS_DRAWN, MOST_STATISTICS_DRAWN, MOST_RUNS_DRAWN = 8, 24, 12


def _section(name: str, reviews: Sequence[Review]) -> dict[str, Any]:
    runs = [each.windows for each in reviews]
    statistics = sorted({x for each in reviews for x in each.statistics if not x.lower().startswith(REWARD_PART)})
    drawn = sorted(sorted(range(len(reviews)), key=lambda index: -reviews[index].step)[:MOST_RUNS_DRAWN])
    return {
        "name": name,
        "reviews": reviews,
        "curves": [(chart, image) for chart in CHARTS if (image := charts.curve(chart.tag, runs))],
        "drawn": drawn,  # These are the places of the longest runs, which get charts of their own.
        "pay": [(i, reviews[i], drawings) for i in drawn if (drawings := _what_it_is_paid_for(reviews[i]))],
        "statistics": [(each, charts.statistic(each, runs)) for each in statistics[:MOST_STATISTICS_DRAWN]],
        "undrawn_statistics": len(statistics[MOST_STATISTICS_DRAWN:]),
        "settings": differing_settings(reviews),
    }


def _what_it_is_paid_for(review: Review) -> dict[str, charts.Drawing]:
    drawings = {"parts": charts.reward_parts(review.windows), "endings": charts.endings(review.windows)}
    if not drawings["endings"]:
        drawings["signs"] = charts.signs_of_rewards(review.windows)
    return {kind: drawing for kind, drawing in drawings.items() if drawing}


def render(reviews: Sequence[Review]) -> str:
    """Return the report's HTML, with one section per behaviour that shows all of its runs."""
    names = dict.fromkeys(each.behavior for each in reviews)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        behaviors=[_section(name, [each for each in reviews if each.behavior == name]) for name in names],
        colors=charts.PALETTE,
        ranges=charts.sensor_ranges,
        most_sensors_drawn=MOST_SENSORS_DRAWN,
    )
