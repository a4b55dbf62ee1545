"""Registers the commands, and defines the process's entry point."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer
from typer.core import TyperGroup

from readiness.cli import contract_commands
from readiness.cli.assess_command import run_assess
from readiness.cli.audit_commands import run_audit, run_release, run_verify
from readiness.cli.errors import exit_on_error
from readiness.cli.ingest_commands import run_check, run_ingest
from readiness.cli.join_command import run_join
from readiness.cli.maintenance_commands import run_acknowledge, run_erase, run_expire, run_restore, run_withdraw
from readiness.cli.options import refuse_empty_name
from readiness.cli.query_commands import run_explain, run_export, run_report, run_timeline
from readiness.cli.scaffold_commands import INIT_COMMAND_SETTINGS, run_demo, run_init
from readiness.cli.score_command import run_score
from readiness.cli.server_commands import run_serve, run_ui
from readiness.common import process_environment

# `--help` lists only the commands that are named here.
HELP_SECTIONS = {
    "Every day": ["check", "ingest", "report", "export", "explain", "timeline"],
    "Getting started": ["demo", "init"],
    "Prediction": ["join", "assess", "score"],
    "Serving": ["ui", "serve"],
    "Correcting and deleting": ["withdraw", "restore", "acknowledge", "erase", "expire"],
    "Evidence": ["audit", "release", "verify"],
    "Contracts": ["contract"],
}


class _SectionedHelpGroup(TyperGroup):
    """Lists the commands in plain-text sections. Rich's panels would double the run time of `--help`."""

    def format_commands(self, ctx, formatter) -> None:  # type: ignore[no-untyped-def]
        for title, names in HELP_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<11}", self.commands[name].get_short_help_str(100)) for name in names])


app = typer.Typer(
    cls=_SectionedHelpGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("check")(run_check)
app.command("ingest")(run_ingest)
app.command("report")(run_report)
app.command("export")(run_export)
app.command("explain")(run_explain)
app.command("timeline")(run_timeline)
app.command("demo")(run_demo)
app.command("init", **INIT_COMMAND_SETTINGS)(run_init)
app.command("join")(run_join)
app.command("assess")(run_assess)
app.command("score")(run_score)
app.command("ui")(run_ui)
app.command("serve")(run_serve)
app.command("withdraw")(run_withdraw)
app.command("restore")(run_restore)
app.command("acknowledge")(run_acknowledge)
app.command("erase")(run_erase)
app.command("expire")(run_expire)
app.command("audit")(run_audit)
app.command("release")(run_release)
app.command("verify")(run_verify)

contract_app = typer.Typer(
    help="Compare or convert contracts, and preview or suggest a change.", no_args_is_help=True, rich_markup_mode=None
)
contract_app.command("diff")(contract_commands.run_diff)
contract_app.command("preview")(contract_commands.run_preview)
contract_app.command("suggest")(contract_commands.run_suggest)
contract_app.command("export")(contract_commands.run_export)
contract_app.command("import")(contract_commands.run_import)
contract_app.command("schema")(contract_commands.run_schema)
app.add_typer(contract_app, name="contract")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"readiness {version('readiness')}")
        raise typer.Exit


@app.callback()
def store_global_options(
    context: typer.Context,
    project_directory: Annotated[
        str | None,
        typer.Option(
            "--project",
            metavar="DIR",
            callback=refuse_empty_name,
            help="The project directory; may also follow the command.",
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A data gate for JSON, CSV and Parquet feeds. It keeps the valid records, and tracks what was known when."""
    context.obj = project_directory


def main() -> None:
    """Configure the process, and run the command in `sys.argv`."""
    # Imports create objects that live until exit. Scanning them for garbage would take a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.update(process_environment.LIBRARY_ENVIRONMENT | os.environ)
    process_environment.hide_unused_libraries()
    logging.basicConfig(format="%(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with exit_on_error():
        app(prog_name="readiness")
