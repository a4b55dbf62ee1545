"""Our own processes run without NumPy and pandas, even where those are installed."""

import subprocess
import sys

_SCRIPT = """
from readiness.common.process_environment import hide_unused_libraries
hide_unused_libraries()
import importlib.util, sys, pyarrow
print(pyarrow.scalar(0, pyarrow.timestamp("us", "UTC")).as_py().year)
print(importlib.util.find_spec("numpy"), sys.modules.keys() & {"numpy", "pandas"})
"""


def test_pyarrow_converts_timestamps_without_the_hidden_libraries():
    process = subprocess.run([sys.executable, "-c", _SCRIPT], capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["1970", "None", "set()"]
