import re

import numpy as np
import pytest

from motionpiece import MotionPieceError, _native
from motionpiece.cli.doctor import doctor, report_differences
from motionpiece.loss.device import why_no_gpu
from motionpiece.probe.selfcheck import Comparison


def test_doctor_says_what_is_installed(call):
    status, out, _ = call(doctor)
    assert status == 0
    assert re.search(rf"^numpy +{re.escape(np.__version__)}$", out, re.MULTILINE)
    assert _native.SOURCE_DIGEST[:12] in out
    assert (why_no_gpu() or "softmax attention") in out


def test_a_difference_fails_after_the_whole_table(capsys):
    fine, wrong = Comparison("ReLU", 1e-7, 1e-5), Comparison("softmax", np.inf, 1e-5)
    report_differences([fine])
    with pytest.raises(MotionPieceError, match="1 of 2 GPU operations differ"):
        report_differences([wrong, fine])
    verdicts = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert verdicts == [["ReLU", "ok"], ["softmax", "DIFFERS"], ["ReLU", "ok"]]
