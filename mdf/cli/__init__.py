"""The `mdf` command. Each subcommand is one call of the Python API."""

import typer

import mdf
from mdf.cli import (
    bench,
    convert,
    demo,
    download,
    features,
    graph,
    info,
    ingest,
    models,
    places,
    publishing,
    recipes,
    report,
    simulate,
    sources,
    tables,
)
from mdf.cli.launching import launch

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mdf {mdf.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version."),
) -> None:
    """From raw smartphone sensing uploads to a pseudonymised study, features and honest benchmarks."""


app.command()(demo.demo)
app.command()(simulate.simulate)
app.command()(download.download)
app.command()(ingest.ingest)
app.command("import")(tables.import_table)
app.command()(info.info)
app.command()(sources.sources)
app.command()(sources.remove)
app.command()(sources.check)
app.command()(tables.export)
app.command()(places.places)
app.command()(features.features)
app.command()(features.context)
app.command()(graph.graph)
app.command()(report.report)
app.command()(bench.bench)
app.command()(models.train)
app.command()(models.predict)
app.command()(convert.convert)
app.command()(publishing.release)
app.command()(publishing.audit)
app.command()(publishing.withdraw)
app.command()(recipes.run)


def main(arguments: list[str] | None = None) -> None:
    launch(app, arguments, "mdf")
