"""The errors that a caller can fix. The command line shows each as one line."""


class MotionPieceError(ValueError):
    """Bad input or options. The message names the cause and, where there is one, the fix."""


class OutOfReachError(MotionPieceError):
    """A value is not finite, or too far from the training data. It is never clipped."""

    def __init__(self, problem: str, chunk: int, frame: int) -> None:
        super().__init__(problem, chunk, frame)
        self.problem, self.chunk, self.frame = problem, chunk, frame

    def __str__(self) -> str:
        return f"chunk {self.chunk}, frame {self.frame}: {self.problem}"


class RepairError(MotionPieceError):
    """Too little of a row is left to place the robot. Hold its pose, or sample again."""

    def __init__(self, rows: list[int], cause: str) -> None:
        super().__init__(rows, cause)
        self.rows, self.cause = rows, cause

    def __str__(self) -> str:
        others = f" (and {len(self.rows) - 1} more)" * (len(self.rows) > 1)
        return (
            f"row {self.rows[0]}{others}, {self.cause}; what is left does not say where the robot "
            "starts, so pass fallback= with its present pose to hold that"
        )


class DatasetError(MotionPieceError):
    """A dataset cannot be read as asked."""


class StorageError(MotionPieceError):
    """A file cannot be read or written."""


class FormatError(MotionPieceError):
    """A tokenizer, manifest or checkpoint is damaged, or comes from a newer release."""


class ClusterError(MotionPieceError):
    """The Ray cluster cannot run the job."""


class MotionPieceWarning(UserWarning):
    """Something worth knowing that did not stop the work."""
