"""The `mdf` command. Each subcommand is one call of the Python API."""

import typer

import mdf
from mdf._utils.command_line import launch, new_app
from mdf.cli import analysis, loading, programs, publishing, recipes, study, tasks

app = new_app(no_args_is_help=True, cls=programs.CommandsAndPrograms)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mdf {mdf.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version."),
) -> None:
    """From raw smartphone sensing uploads to a pseudonymised study, features and honest benchmarks."""


# `mdf --help` lists them in this order, which is that of a study's life.
app.command()(recipes.demo)
app.command()(recipes.simulate)
app.command()(loading.download)
app.command()(loading.ingest)
app.command("import")(loading.import_table)
app.command()(study.info)
app.command()(study.sources)
app.command()(study.remove)
app.command()(study.check)
app.command()(study.export)
app.command()(analysis.places)
app.command()(analysis.features)
app.command()(analysis.context)
app.command()(analysis.graph)
app.command()(study.report)
app.command()(tasks.bench)
app.command()(tasks.dataset)
app.command()(tasks.score)
app.command()(tasks.train)
app.command()(tasks.predict)
app.command()(tasks.convert)
app.command()(publishing.release)
app.command()(publishing.audit)
app.command()(publishing.withdraw)
app.command()(recipes.run)
programs.list_programs_in(app)


def main(arguments: list[str] | None = None) -> None:
    launch(app, arguments, "mdf")
