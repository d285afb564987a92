"""Plots learning curves, with one row of charts per behaviour: against steps and against time."""

import math
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.intervals import interquartile_mean
from unity_bridge.metrics import schema
from unity_bridge.report.comparison import Group

COLORS, DASHES = 10, ("-", "--", "-.", ":")
LEGEND_ROWS = 16  # This many fit beside a chart.
_AXIS_LABELS = {schema.ROLLOUT_GROUP_REWARD: "mean group reward", schema.DIAG_RATING: "rating against fixed players"}


def _label(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable if len(printable) <= 60 else printable[:59] + "…"


def _draw(axes: Axes, group: Group, against: str, index: int) -> matplotlib.lines.Line2D:
    """Draw each seed faintly, and their interquartile mean boldly up to the end of the shortest run."""
    color, dashes = f"C{index % COLORS}", DASHES[index // COLORS % len(DASHES)]
    xs = [getattr(curve, against) for curve in group.curves]
    grid = np.unique(np.concatenate(xs))
    grid = grid[grid <= min(x[-1] for x in xs)]
    seeds = [np.interp(grid, x, curve.rewards) for x, curve in zip(xs, group.curves, strict=True)]
    if len(xs) > 1:
        for x, curve in zip(xs, group.curves, strict=True):
            axes.plot(x, curve.rewards, color=color, alpha=0.15, linewidth=0.6)
    middle = interquartile_mean(np.stack(seeds, axis=-1))
    marker = "o" if len(grid) == 1 else None
    return axes.plot(grid, middle, color=color, linestyle=dashes, linewidth=2, marker=marker)[0]


def chart(groups: list[Group]) -> Figure:
    """Return a figure that shows each group's curves, and the threshold as a dotted line."""
    behaviors = list(dict.fromkeys(group.behavior for group in groups))
    figure = Figure(figsize=(11, 3.6 * len(behaviors)), layout="constrained")
    rows = figure.subplots(len(behaviors), 2, sharey="row", squeeze=False)
    for behavior, (by_steps, by_time) in zip(behaviors, rows, strict=True):
        own = [group for group in groups if group.behavior == behavior]
        for axes, against in ((by_steps, "steps"), (by_time, "seconds")):
            lines = [_draw(axes, group, against, index) for index, group in enumerate(own)]
            axes.axhline(own[0].threshold, color="grey", linestyle=":", linewidth=1)
            axes.set(xlabel=against, xlim=(0, None))
            axes.grid(alpha=0.3)
        by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
        by_steps.set(ylabel=_AXIS_LABELS.get(own[0].curves[0].tag, "mean episode reward"), title=_label(behavior))
        labels = [_label(g.name) + (f" ({len(g.curves)} seeds)" if len(g.curves) > 1 else "") for g in own]
        columns = math.ceil(len(own) / LEGEND_ROWS)
        # The legend is beside the charts and outside their layout. Saving widens the picture to fit it.
        legend = by_time.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", ncols=columns)
        legend.set_in_layout(False)
    return figure


def plot(groups: list[Group], path: Path) -> None:
    """Save the groups' chart to `path`, in the format that its suffix names."""
    # A dollar sign in a user's name must not start a formula, and a missing glyph needs no warning.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = chart(groups)
        legends = [legend for axes in figure.axes if (legend := axes.get_legend())]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            kind = path.suffix[1:] or "png"
            figure.savefig(path, dpi=110, format=kind, bbox_inches="tight", bbox_extra_artists=legends)
        except (OSError, ValueError) as error:
            raise BridgeError(f"Could not write the plot to {path}: {error}") from error
