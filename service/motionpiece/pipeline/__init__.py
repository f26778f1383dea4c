"""The jobs: fit, encode, decode and verify, from datasets to files, on any executor."""

from motionpiece.fit.options import FitRequest
from motionpiece.fitting import fit_datasets
from motionpiece.pipeline.decode import decode_folder
from motionpiece.pipeline.encode import encode_datasets
from motionpiece.pipeline.verify import verify_folder

__all__ = ["FitRequest", "decode_folder", "encode_datasets", "fit_datasets", "verify_folder"]
