"""The errors that a caller can fix. The command line shows each as one line."""


class MotionPieceError(ValueError):
    """Bad input or options. The message names the cause and, where there is one, the fix."""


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
