"""Spark's format("pgwake"). Only the names listed here are public."""

from pgwake_spark.columns import events
from pgwake_spark.source import register
from pgwake_spark.status import report_status

__all__ = ["events", "register", "report_status"]
