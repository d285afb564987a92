"""This module builds TensorBoard's summaries other than numbers: the overview, hyperparameters, text and clips."""

import re
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_tensor_proto

from unity_bridge.common.settings import flattened
from unity_bridge.metrics.overview import CHARTS
from unity_bridge.metrics.sink import Clip, Lines

OPEN_SECTIONS = 2


def overview_layout() -> Any:
    """Return the layout of the overview's charts for TensorBoard's Custom Scalars tab."""
    layout = layout_pb2.Layout()
    for place, section in enumerate(dict.fromkeys(chart.section for chart in CHARTS)):
        category = layout.category.add(title=section, closed=place >= OPEN_SECTIONS)
        for chart in (each for each in CHARTS if each.section == section):
            category.chart.add(title=chart.title).multiline.tag.append(f"{chart.tag}$")  # It is a regular expression.
    return layout


def overview_summary() -> Summary:
    """Return the overview's layout as a summary that can be written to an event file."""
    tensor = make_tensor_proto(overview_layout().SerializeToString(), dtype="string")
    about = metadata.create_summary_metadata()
    return Summary(value=[Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, metadata=about, tensor=tensor)])


def hyperparameters_summary(config: Mapping[str, Any], trial: str) -> Summary:
    """Return a run's row for the HParams tab. Without `trial`, runs with equal settings would be averaged into one."""
    values = {
        key: x if isinstance(x, bool | int | float) else str(x) for key, x in flattened(config).items() if x is not None
    }
    return hparams_pb(values, trial)


def summary_of(tag: str, media: Lines | Clip) -> Summary:
    """Return a clip as an image summary, or lines as a text summary."""
    if isinstance(media, Clip):
        image = Summary.Image(height=media.height, width=media.width, encoded_image_string=media.gif)
        return Summary(value=[Summary.Value(tag=tag, image=image)])
    return text_pb(tag, "\n\n".join(f"**{label}:** {_as_text(text)}" for label, text in media.lines))


def _as_text(text: str) -> str:
    """Escape the text, so that Markdown shows a scene's names as they are."""
    return re.sub(r"[^\w ,.']|_", lambda match: f"&#{ord(match[0])};", text)
