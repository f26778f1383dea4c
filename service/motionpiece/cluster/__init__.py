"""Where work runs: in this process, or on Ray. No other folder imports Ray."""

from motionpiece.cluster.executor import Executor, InProcess, ShardSpec, open_executor

__all__ = ["Executor", "InProcess", "ShardSpec", "open_executor"]
