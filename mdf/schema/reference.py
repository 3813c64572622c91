"""The table reference, made from the declarations: `python -m mdf.schema.reference > docs/tables.md`."""

from mdf.schema import TABLES, Column, Table
from mdf.schema.sensors import STATISTICS

INTRODUCTION = f"""# Table reference

Made from the declarations in `mdf/schema`. Event tables also have `participant`, `time` and `device`.
A column written `axis_*` stands for 14 statistics: {", ".join(f"`{name}`" for name in STATISTICS)}.

| Privacy class | Meaning |
|---|---|
| `participant` | A study code |
| `time` | An instant |
| `identifier` | Stored as a keyed pseudonym only |
| `location` | A place, or a value that betrays one |
| `app` | A package name; a rare one singles a person out |
| `measure` | Says nothing of who or where |
| `private` | Stored as given, for the working study alone |
"""


def reference() -> str:
    """The page, in Markdown."""
    return "\n".join([INTRODUCTION, *(_section(TABLES[name]) for name in sorted(TABLES))])


def _section(table: Table) -> str:
    period = f" Sampled every {table.period // 60} min." if table.period else ""
    shared = ("participant", "time", "device") if "time" in table and "device" in table else ()
    shown = [
        c for c in table.columns if c.name not in shared and (c.kind != "float32" or c.name.endswith("_min"))
    ]
    header = "| Column | Type | Unit | Privacy | Meaning |\n|---|---|---|---|---|\n"
    return f"## `{table.name}`\n\n{table.description}.{period}\n\n{header}" + "".join(map(_row, shown))


def _row(column: Column) -> str:
    name = column.name.removesuffix("min") + "*" if column.kind == "float32" else column.name
    words = ": " + ", ".join(f"`{word}`" for word in column.codes.values()) if column.codes else ""
    return f"| `{name}` | {column.kind} | {column.unit} | {column.privacy} | {column.description}{words} |\n"


if __name__ == "__main__":
    print(reference(), end="")
