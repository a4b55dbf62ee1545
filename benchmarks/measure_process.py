"""Run a command, then print its duration in seconds, its exit code, and the peak RSS in KB of its largest process.

This is a separate, small process because a child's peak RSS starts at the size of its parent.
"""

import os
import sys
import time

start_time = time.perf_counter()
_, wait_status, resource_usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
peak_kilobytes = resource_usage.ru_maxrss // (1024 if sys.platform == "darwin" else 1)
print(f"\n{time.perf_counter() - start_time} {os.waitstatus_to_exitcode(wait_status)} {peak_kilobytes}")
