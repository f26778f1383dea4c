"""Where work runs: in this process, or on Ray. No other folder imports Ray."""

from motionpiece.execution.choosing import open_executor
from motionpiece.execution.executor import Executor, InProcess, Pipeline, ShardSpec

__all__ = ["Executor", "InProcess", "Pipeline", "ShardSpec", "open_executor"]
