import subprocess
import sys

import numpy as np

from toolkit.base.jit import kernel

PROGRAM = """
from toolkit.base.jit import kernel

def twice(x):
    return 2 * x

twice.__module__ = "toolkit.base.jit"
compiled = kernel(twice)
print(compiled(1), compiled(1.5))
"""


def test_compiling_is_announced_once_and_only_while_the_cache_is_cold(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for announcements in (1, 0):
        run = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
        assert (run.stdout, run.stderr.count("Compiling")) == ("2 3.0\n", announcements)


def test_a_loop_gives_the_same_bits_in_vectors_as_one_value_at_a_time():
    @kernel
    def quotients(above, below, out):
        for i in range(len(out)):
            out[i] = above[i] / np.sqrt(below[i]) + below[i] / above[i]

    above, below = 1 + np.random.default_rng(0).random((2, 512), np.float32)
    together, singly = np.empty((2, 512), np.float32)
    quotients(above, below, together)
    for i in range(512):
        quotients(above[i : i + 1], below[i : i + 1], singly[i : i + 1])
    assert np.array_equal(together, singly)
