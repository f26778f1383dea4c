"""Where work runs: in this process, or on Ray. No other folder imports Ray."""

from motionpiece.cluster.choosing import open_executor
from motionpiece.cluster.executor import Executor, InProcess, ShardSpec

__all__ = ["Executor", "InProcess", "ShardSpec", "open_executor"]
