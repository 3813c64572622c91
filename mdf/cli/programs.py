"""The commands that start the programs in apps/: `collect`, `serve` and `preload`."""

from importlib import import_module
from typing import Any

from typer import Typer
from typer.core import TyperGroup
from typer.main import get_command

from mdf._utils.command_line import new_app

# Each command's package in `mdf.programs`, and its line in `mdf --help`.
PROGRAMS = {
    "collect": ("collector", "Receive the uploads of ContextKit phones."),
    "serve": ("predictor", "Serve a trained model to participants' phones."),
    "preload": ("phone", "Simulate a phone that preloads the apps that DeepAPP predicts."),
}


def list_programs_in(app: Typer) -> None:
    """Add a placeholder for each program, so that `mdf --help` can list it without importing it."""
    for name, (_, summary) in PROGRAMS.items():
        app.command(name, help=summary)(lambda: None)


class CommandsAndPrograms(TyperGroup):
    """Puts a program in the place of its placeholder once the user has named it."""

    def resolve_command(self, context: Any, arguments: list[str]) -> Any:
        if (name := arguments[0]) in PROGRAMS:
            package, _ = PROGRAMS[name]
            program = new_app()
            program.command(name)(import_module(f"mdf.programs.{package}.__main__").main)
            return name, get_command(program), arguments[1:]
        return super().resolve_command(context, arguments)
