"""A benchmark's tables as plain text, Markdown and LaTeX. All start from what `--json` prints."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

Facts = Mapping[str, Any]
NOTE_WIDTH = 100
TITLES = {"per_class": "Each label against the rest", "ablation": "Balanced accuracy by sensor"}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # special at the start of a row
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Grid(NamedTuple):
    """A table of text. The first row is the header."""

    title: str
    rows: list[list[str]]


def title(facts: Facts) -> str:
    sizes = ", ".join(f"{name.replace('_', ' ')} {size:,}" for name, size in facts["sizes"].items())
    return f"{facts['task']}, protocol {facts['protocol']}, seed {facts['seed']}: {sizes}"


def metric_names(facts: Facts) -> list[str]:
    return list(dict.fromkeys(name for result in facts["results"] for name in result["metrics"]))


def score_grid(facts: Facts) -> Grid:
    names = metric_names(facts)
    rows = [
        [result["model"], *(_score(result, name) for name in names), f"{result['seconds']:.1f}"]
        for result in facts["results"]
    ]
    return Grid(title(facts), [["model", *names, "seconds"], *rows])


def detail_grids(result: Facts) -> list[Grid]:
    """One model's scores by class, confusion matrix and ablation, if its task gives them."""
    grids = [
        Grid(f"{name}: {result['model']}", [list(rows[0]), *([*map(_cell, row.values())] for row in rows)])
        for key, name in TITLES.items()
        if (rows := result.get(key))
    ]
    if matrix := result.get("confusion"):
        rows = [[name, *map(_cell, row)] for name, row in zip(matrix["rows"], matrix["counts"], strict=True)]
        grids.insert(1, Grid(f"Confusion: {result['model']}", [["true label", *matrix["columns"]], *rows]))
    return grids


def notes(facts: Facts) -> list[str]:
    if any(result["intervals"] for result in facts["results"]):
        return [f"Brackets hold 95% intervals over {facts['intervals_over']}.", *facts["notes"]]
    return list(facts["notes"])


def as_text(facts: Facts) -> str:
    """For a terminal, with the details of the last model alone."""

    def block(grid: Grid) -> str:
        rows = [[*map(_printable, row)] for row in grid.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([grid.title, "", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])

    blocks = map(block, [score_grid(facts), *detail_grids(facts["results"][-1])])
    return "\n\n".join([*blocks, "\n".join(textwrap.fill(note, NOTE_WIDTH) for note in notes(facts))])


def as_markdown(facts: Facts) -> str:
    def escaped(text: str) -> str:
        # An underscore between letters, and a bracket with nothing to link to, mean nothing.
        return re.sub(
            r"[\\`*<>|&$~#!@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=/)|(?<=www)\.",
            r"\\\g<0>",
            _printable(text),
        )

    def block(grid: Grid) -> str:
        header, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in grid.rows)
        return "\n".join([f"### {escaped(grid.title)}", "", header, "|---" * len(grid.rows[0]) + "|", *rows])

    scores, *details = map(block, _grids(facts))
    return "\n\n".join([scores, *map(escaped, notes(facts)), *details]) + "\n"


def as_latex(facts: Facts) -> str:
    """One `table` environment per grid, for a document that uses the package booktabs."""

    def escaped(text: str) -> str:
        return _printable(text).translate(str.maketrans(_LATEX))

    def block(grid: Grid) -> str:
        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in grid.rows)
        return "\n".join(
            [
                *(r"\begin{table}", r"\centering", rf"\caption{{{escaped(grid.title)}}}"),
                rf"\begin{{tabular}}{{l{'r' * (len(grid.rows[0]) - 1)}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                *(r"\end{tabular}", r"\end{table}"),
            ]
        )

    scores, *details = _grids(facts)
    scores = scores._replace(title=" ".join([f"{scores.title}.", *notes(facts)]))
    return "\n\n".join([r"% Needs \usepackage{booktabs}", *map(block, [scores, *details])]) + "\n"


def _grids(facts: Facts) -> list[Grid]:
    return [score_grid(facts), *(grid for result in facts["results"] for grid in detail_grids(result))]


def _score(result: Facts, name: str) -> str:
    value, interval = result["metrics"].get(name), result["intervals"].get(name)
    if value is None:
        return "-"
    return f"{value:.3f}" + (f" [{_cell(interval[0])}, {_cell(interval[1])}]" if interval else "")


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:z.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
