"""Is a tokenizer faithful, short and learnable? And how well does a model predict its tokens?

`evaluate` has workers encode segments of the datasets and count what they see (counting). It adds
up their counts (tally), trains the probe on a sample (holdout), and computes the results (metrics,
results), which `summary_rows` and `write_report` show.
"""

from motionpiece.evaluation.evaluating import evaluate
from motionpiece.evaluation.report import Report, write_report
from motionpiece.evaluation.results import Evaluation, TokenizerResult
from motionpiece.evaluation.scoring import Score, score_logits
from motionpiece.evaluation.summary import summary_rows

__all__ = [
    "Evaluation",
    "Report",
    "Score",
    "TokenizerResult",
    "evaluate",
    "score_logits",
    "summary_rows",
    "write_report",
]
