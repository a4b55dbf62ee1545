"""Run the examples of a page under docs/.

A `sh` or `python` block must succeed. In a `console` block, each `$` command must print the lines that follow it,
where `...` matches the rest of a line or, on its own line, any number of lines. A `readiness` command
without shell syntax runs through `run_cli`, and its standard error must follow its standard output on the page.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from readiness_tests.support.command_line import run_cli
from readiness_tests.support.processes import BackgroundCommand, reserve_server_port

DOCS = Path(__file__).parents[2] / "docs"
_INGESTION_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z")
_PLAIN_COMMAND_PATTERN = re.compile(r'readiness [\w ./:=@"-]+')


def read_page(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


def get_code_blocks(page, *languages):
    """Return the language and the content of each fenced block in one of `languages`."""
    tokens = MarkdownIt().parse(read_page(page))
    return [(token.info, token.content) for token in tokens if token.type == "fence" and token.info in languages]


def run_page(page, directory):
    """Run the page's examples, starting in `directory`. Return the working directory after the last."""
    for language, content in get_code_blocks(page, "sh", "python", "console"):
        if language == "console":
            for example in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                _run_console_example(*example.split("\n", 1), directory)
            continue
        script = f"{content}pwd" if language == "sh" else f"python -c {shlex.quote(content)}; pwd"
        process = _run_shell(script, directory)
        assert process.returncode == 0, process.stdout
        directory = Path(process.stdout.splitlines()[-1])
    return directory


def _run_console_example(command, expected_output, directory):
    if command == "readiness ui":
        output = _run_ui(directory)
    else:
        if _PLAIN_COMMAND_PATTERN.fullmatch(command):
            process = run_cli(*shlex.split(command)[1:], cwd=directory)
        else:
            process = _run_shell(command, directory)
        output = process.stdout + (process.stderr or "")
        expected_status = 1 if expected_output.startswith(("FAIL", "refused:")) else 0
        assert process.returncode == expected_status, f"$ {command}\n{output}"
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _INGESTION_TIME_PATTERN.sub("...", expected_output).splitlines()
    )
    assert re.fullmatch(pattern, output), f"$ {command}\n{output}"


def _run_shell(script, directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=directory, env=os.environ | {"PATH": path}, text=True, timeout=600,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip


def _run_ui(directory):
    """Start and stop `readiness ui` on a free port. Return its output, with the default port in place of that one."""
    with reserve_server_port() as port, BackgroundCommand("ui", "--port", port, cwd=directory) as command:
        try:
            command.wait_for_stderr("Ctrl-C")
        finally:
            command.finish(signal.SIGTERM)
    return command.stderr_text.replace(f":{port}", ":3000")
