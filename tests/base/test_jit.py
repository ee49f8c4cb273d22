import subprocess
import sys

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
