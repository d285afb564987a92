"""Draws the report's charts as SVG data URLs. They hold none of the user's text, so no glyph can be missing."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from unity_bridge.diagnosis.windows import Endings, Rewards, Window
from unity_bridge.metrics import schema
from unity_bridge.report.plot import COLORS, DASHES

MOST_POINTS, MOST_BANDS = 400, 40
PALETTE = [to_hex(f"C{index}") for index in range(COLORS)]
_GREEN, _RED, _GREY, _BLUE = "#3a9a5c", "#c9453c", "#b8bfca", "#7fa8d4"


class Drawing(NamedTuple):
    """Holds a chart, and the label and colour of each of its lines or bands for a legend beside it."""

    image: str
    legend: list[tuple[str, str]]


def _axes(height: float) -> Axes:
    axes = Figure(figsize=(4.6, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _axes_over_steps() -> Axes:
    axes = _axes(2.5)
    axes.set_xlabel("steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def _as_image(axes: Axes) -> str:
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode('ascii')}"


def _averaged(rows: Sequence[Sequence[float]]) -> np.ndarray:
    """Turn rows that begin with a step into columns. A long run's points are averaged in groups."""
    groups = np.array_split(np.array(rows, float), min(len(rows), MOST_POINTS)) if rows else []
    return np.array([each.mean(axis=0) for each in groups]).T


def _lines(lines: Sequence[Sequence[tuple[float, float]]]) -> Axes:
    axes = _axes_over_steps()
    for index, points in enumerate(lines):
        if points:
            style = {"color": PALETTE[index % COLORS], "linestyle": DASHES[index // COLORS % len(DASHES)]}
            axes.plot(*_averaged(points), marker="o" if len(points) < 4 else None, **style)  # type: ignore[arg-type]
    axes.set_xlim(0, None)
    return axes


def curve(tag: str, runs: Sequence[Sequence[Window]]) -> str | None:
    """Draw a tag with one line per run, or return None if no run has it."""
    lines = [[(x.step, x.scalars[tag]) for x in windows if tag in x.scalars] for windows in runs]
    if not any(lines):
        return None
    axes, tags = _lines(lines), (schema.PPO.REWARD_P10, schema.PPO.REWARD_P90)
    band = [(x.step, *(x.scalars[each] for each in tags)) for x in runs[0] if x.scalars.keys() >= set(tags)]
    if tag == schema.ROLLOUT_EPISODE_REWARD and len(runs) == 1 and band:
        axes.fill_between(*_averaged(band), color="C0", alpha=0.15, linewidth=0, label="80% of episodes")
        axes.legend(frameon=False, fontsize="small")
    if tag in (schema.ROLLOUT_EPISODE_REWARD, schema.ROLLOUT_REWARD_PER_STEP):
        _leave_out_spikes(axes, [value for line in lines for _, value in line])
    return _as_image(axes)


def _leave_out_spikes(axes: Axes, values: list[float]) -> None:
    """Let up to three points run off the chart, if they would otherwise flatten all the rest."""
    if (spared := min(len(values) // 10, 3)) and (inner := np.sort(values)[spared:-spared])[-1] > inner[0]:
        span = inner[-1] - inner[0]
        if np.ptp(values) > 10 * span:
            axes.set_ylim(max(min(values), inner[0] - span) - span / 10, min(max(values), inner[-1] + span) + span / 10)


def statistic(name: str, runs: Sequence[Sequence[Window]]) -> str:
    """Draw one of the scene's own statistics with one line per run."""
    return _as_image(_lines([[(x.step, x.statistics[name]) for x in each if name in x.statistics] for each in runs]))


def reward_parts(windows: Sequence[Window]) -> Drawing | None:
    """Draw the largest parts of a run's reward, or return None if its scene names none."""
    parts = [each.reward_parts for each in windows]
    sizes = {name: sum(abs(each.get(name, 0)) for each in parts) for name in {x for each in parts for x in each}}
    if not (names := sorted(sorted(sizes, key=sizes.__getitem__)[-COLORS:])):
        return None
    lines = [[(x.step, own.get(name, 0.0)) for x, own in zip(windows, parts, strict=True) if own] for name in names]
    return Drawing(_as_image(_lines(lines)), list(zip(names, PALETTE, strict=False)))


def _shares(
    windows: Sequence[Window], counts: Callable[[Sequence[Window]], Sequence[float] | None], bands: dict[str, str]
) -> Drawing | None:
    size = -(-len(windows) // MOST_BANDS) or 1
    groups = [windows[start : start + size] for start in range(0, len(windows), size)]
    if not (rows := [(group[-1].step, *own) for group in groups if (own := counts(group))]):
        return None
    steps, *columns = np.array([(0, *rows[0][1:]), *rows], float).T
    axes, shares = _axes_over_steps(), np.array(columns) / np.sum(columns, axis=0)
    axes.stackplot(steps, shares, colors=list(bands.values()), step="pre", linewidth=0)
    axes.set(xlim=(0, windows[-1].step or 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return Drawing(_as_image(axes), [band for band, own in zip(bands.items(), shares, strict=True) if own.any()])


def endings(windows: Sequence[Window]) -> Drawing | None:
    """Draw the share of each kind of ending, or return None if the run did not record endings."""

    def counts(group: Sequence[Window]) -> Sequence[float] | None:
        return (own.gain, own.other, own.max_step, own.loss) if (own := Endings.of(group)) else None

    return _shares(
        windows, counts, {"with a gain": _GREEN, "with neither": _BLUE, "by Max Step": _GREY, "with a loss": _RED}
    )


def signs_of_rewards(windows: Sequence[Window]) -> Drawing | None:
    """Draw the shares of episodes that earned more and less than 0, or return None if there are no histograms."""

    def counts(group: Sequence[Window]) -> Sequence[float] | None:
        own = Rewards.joined(group)
        return [own.counts[np.sign(own.values) == sign].sum() for sign in (1, 0, -1)] if own else None

    return _shares(windows, counts, {"above 0": _GREEN, "0": _GREY, "below 0": _RED})


def sensor_ranges(sensor: dict[str, Any]) -> str:
    """Draw the range of each of a sensor's values."""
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
