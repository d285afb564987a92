"""Reads results back with TensorBoard's own reader and W&B's own messages, not with ours."""

import json
import struct
from collections import defaultdict

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader


def _values(folder):
    for path in sorted(folder.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                yield event.step, value


def scalars(folder):
    """{tag: [(step, value), ...]} in the order written."""
    found = defaultdict(list)
    for step, value in _values(folder):
        if value.HasField("simple_value"):
            found[value.tag].append((step, value.simple_value))
    return dict(found)


def histograms(folder):
    found = defaultdict(list)
    for step, value in _values(folder):
        if value.HasField("histo"):
            found[value.tag].append((step, value.histo))
    return dict(found)


def others(folder):
    """{tag: [Summary.Value, ...]} of what is neither a scalar nor a histogram."""
    found = defaultdict(list)
    for _, value in _values(folder):
        if value.WhichOneof("value") not in ("simple_value", "histo"):
            found[value.tag].append(value)
    return dict(found)


def values(curve):
    return [value for _, value in curve]


def steps(curve):
    return [step for step, _ in curve]


def _records(content):
    """Of a LevelDB log: blocks of 32 KiB, after a header of 7 bytes. Newer W&B has no reader for it in Python."""
    offset, record = 7, b""
    while (offset := offset + (-offset % 2**15 if -offset % 2**15 < 7 else 0)) < len(content):
        length, kind = struct.unpack_from("<HB", content, offset + 4)
        record, offset = record + content[offset + 7 : offset + 7 + length], offset + 7 + length
        if kind in (1, 4):  # a whole one, or the last part of one
            yield record
            record = b""


class WandbRun:
    def __init__(self, path):
        from wandb.proto.wandb_internal_pb2 import Record

        self.scalars, self.histograms, self.axes = defaultdict(list), defaultdict(list), set()
        self.media, self.artifacts, self.kinds = defaultdict(list), [], set()
        for data in _records(path.read_bytes()):
            record = Record.FromString(data)
            self.kinds.add(record.WhichOneof("record_type"))
            if record.HasField("run"):
                self.run = record.run
                self.config = {item.key: json.loads(item.value_json) for item in record.run.config.update}
            elif record.HasField("artifact"):
                self.artifacts += [(record.artifact.type, each.path) for each in record.artifact.manifest.contents]
            elif record.HasField("metric"):
                self.axes.add(record.metric.step_metric)
            elif record.HasField("history"):
                row = {
                    tuple(item.nested_key) or (item.key,): json.loads(item.value_json) for item in record.history.item
                }
                step = row.pop(("env_step",))
                for key, value in row.items():
                    if key[1:] == ("values",):
                        self.histograms[key[0]].append((step, value))
                    elif key[1:] == ("path",):
                        self.media[key[0]].append(path.parent / "files" / value)
                    elif len(key) == 1 and not key[0].startswith("_"):
                        self.scalars[key[0]].append((step, value))


def wandb_runs(folder):
    return [WandbRun(path) for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"))]
