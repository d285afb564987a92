"""This package defines the canonical metric schema, and records, writes and reads metrics in it."""

from unity_bridge.metrics import schema
from unity_bridge.metrics.logger import MetricsLogger
from unity_bridge.metrics.tags import register_tag
from unity_bridge.metrics.writer import MetricsContractError, MetricWriter

__all__ = ["MetricWriter", "MetricsContractError", "MetricsLogger", "register_tag", "schema"]
