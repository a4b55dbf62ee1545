"""Run the command in a process of its own, forked from a server that has done the imports, which take most of a run."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 300
_FORK_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_CONTEXT.set_forkserver_preload(["readiness_tests.support.preloaded_modules"])
_STREAM_NAMES = ("stdin", "stdout", "stderr")


def run_cli(*arguments, cwd=None, stdin=b"", env=None):
    """Run `readiness`, and return the completed process with its output decoded. `env` needs a new interpreter."""
    arguments = list(map(str, arguments))
    if env:
        command = [sys.executable, "-m", "readiness", *arguments]
        process = subprocess.run(
            command, cwd=cwd, input=stdin, capture_output=True, env=os.environ | env, timeout=TIMEOUT_SECONDS
        )
    else:
        process = _run_forked(arguments, cwd or Path.cwd(), stdin)
    process.stdout, process.stderr = process.stdout.decode(), process.stderr.decode()
    return process


def _run_forked(arguments, cwd, stdin):
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in _STREAM_NAMES]
        paths[0].write_bytes(stdin)
        process = _FORK_CONTEXT.Process(target=_run_main, args=(arguments, cwd, dict(os.environ), paths))
        process.start()
        process.join(TIMEOUT_SECONDS)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, paths[1].read_bytes(), paths[2].read_bytes())


def _run_main(arguments, cwd, environment, stream_paths):
    from readiness.cli import main

    for descriptor, (name, path) in enumerate(zip(_STREAM_NAMES, stream_paths, strict=True)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
        setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["readiness", *arguments]
    main()
