"""Is a tokenizer faithful, short and learnable? And how well does a model predict its tokens?

`motionpiece.evaluate` chooses episodes that the fits did not see (unseen), and has workers encode
them and count what they see (counting). It adds up their counts (tally), trains the probe on a
sample (holdout), and computes the results (metrics, results). `summary_rows` and `write_report`
show them.
"""

from motionpiece.evaluation.report import Report, write_report
from motionpiece.evaluation.results import Evaluation, TokenizerResult
from motionpiece.evaluation.scoring import Score, score_logits
from motionpiece.evaluation.summary import summary_rows

__all__ = [
    "Evaluation",
    "Report",
    "Score",
    "TokenizerResult",
    "score_logits",
    "summary_rows",
    "write_report",
]
