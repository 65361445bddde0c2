"""The hook that passes a run's rows on, and the loggers for tracking services."""

from dopamine_cs.loggers.interface import Logger, RunInfo

__all__ = ["Logger", "RunInfo"]
