"""The on-disk cache of compiled kernels."""

import subprocess
import sys

import torch

from zhner.models import CRF


def test_kernel_is_loaded_from_the_cache_by_a_second_process():
    CRF(3).decode(torch.zeros(2, 1, 3))
    code = (
        "import torch; from zhner.models import CRF; from zhner.models.crf.cpu_kernels import decode_viterbi;"
        "CRF(5).decode(torch.zeros(4, 2, 5));"
        "print(len(decode_viterbi.stats.cache_hits), len(decode_viterbi.stats.cache_misses))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == ["1", "0"]
