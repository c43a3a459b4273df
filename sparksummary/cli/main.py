"""The entry point. Only the command that runs is imported, and a user's mistake never shows a traceback."""

import difflib
import importlib
import os
import sys
import warnings
from typing import Any

import click

from sparksummary.cli import terminal
from sparksummary.reading.reporting import DamageWarning

COMMANDS = {
    "ls": "List runs, tags, last values and what is not merged yet.",
    "plot": "Draw a tag's curves in the terminal.",
    "board": "Open TensorBoard on any store, and follow it.",
    "merge": "Publish what was staged.",
    "export": "Write a logdir as Parquet, CSV or SQLite.",
    "aggregate": "Store the mean, std, min and max of runs as new runs.",
    "verify": "Check every checksum, and the order of steps.",
    "compact": "Rewrite a finished run as one clean file.",
    "pack-env": "Pack sparksummary and what it needs, for spark.archives.",
}
"""Each is `command` in the module of that name, with `_` for `-`."""

_EXIT_CODES = """\b
Exit codes:
  0    done
  1    failed or refused
  2    wrong arguments
  3    done, but data is damaged or lost
  130  interrupted"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            hints = [f" Did you mean {name!r}?" for name in difflib.get_close_matches(cmd_name, COMMANDS, 1)]
            ctx.fail(f"No such command {cmd_name!r}.{''.join(hints)}")
        module = importlib.import_module(f"sparksummary.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        seen: set[type[Warning]] = set()

        def show(message: Warning | str, category: type[Warning], *where: object, **more: object) -> None:
            seen.add(category)
            terminal.warn(str(message))

        try:
            with warnings.catch_warnings():
                warnings.showwarning = show
                warnings.simplefilter("always", DamageWarning)
                super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # as in `sparksummary ls | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(terminal.FAILED)
        except click.UsageError as error:
            raise click.UsageError(terminal.without_secrets(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            ctx.exit(terminal.INTERRUPTED)
        except (OSError, ValueError) as error:
            if os.environ.get("SPARKSUMMARY_TRACEBACK"):
                raise
            terminal.complain(str(error))
            ctx.exit(terminal.FAILED if isinstance(error, OSError) else terminal.MISUSED)
        if DamageWarning in seen:
            ctx.exit(terminal.DAMAGED)


@click.group(cls=_Commands, epilog=_EXIT_CODES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sparksummary")
def commands() -> None:
    """Look into and look after TensorBoard logs on a local disk, HDFS or S3, whichever library wrote them."""


def main() -> None:
    terminal.survive_any_encoding()
    commands(prog_name="sparksummary")
