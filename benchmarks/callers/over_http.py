"""Start `readiness serve`, post a file 16 times, and print the median latency in seconds.

Usage: over_http.py validate|ingest FILE
"""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import httpx

operation, input_path = sys.argv[1:]
body = Path(input_path).read_bytes()
url_path = {"validate": "/validate?contract=timing", "ingest": "/ingest?dataset=events"}[operation]
durations = []
command = [Path(sys.executable).with_name("readiness"), "serve", "--port", "0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        with httpx.Client(base_url=server.stderr.readline().split()[-1], timeout=60, trust_env=False) as client:
            for request_index in range(16):
                # Change the ids in each request, because the server answers a retry without a commit.
                content = re.sub(rb'(?<="request_id":").', b"%x" % request_index, body)
                start_time = time.perf_counter()
                response = client.post(url_path, content=content).raise_for_status()
                durations.append(time.perf_counter() - start_time)
                if request_index == 0:
                    print(f" {response.json()['counts']['kept']:,} kept")
    finally:
        server.terminate()
print(median(durations))
