"""Writes the feature reference: `python -m mdf.features.reference > docs/feature-reference.md`."""

from mdf.features.declaration import SensorFeatures
from mdf.features.sensors import BUILT_IN

INTRODUCTION = """# Feature reference

Made from the declarations in `mdf/features/sensors`. [Features](features.md) explains segments, coverage and
nulls.

Each sensor, and the `phone` as a whole, also has `<sensor>_coverage` and `<sensor>_valid_hours`, both shares
from 0 to 1. The unit `clock h` is local time in hours after the midnight that begins the row's `date`, so
25.5 is 01:30 on the next day. An episode or stay that crosses a boundary counts in each segment, with its
part there.
"""


def reference() -> str:
    """The text of the page, in Markdown."""
    return "\n".join([INTRODUCTION, *map(_section, BUILT_IN.values())])


def _section(sensor: SensorFeatures) -> str:
    rows = []
    for group in sensor.groups:
        for feature in group.features:
            name = feature.name.format(f"<{group.per}>")
            rows.append(f"| `{sensor.name}_{name}` | {feature.unit} | {feature.definition} |\n")
    header = "| Column | Unit | Definition |\n|---|---|---|\n"
    return f"## `{sensor.name}`\n\nFrom `{sensor.table}`. {sensor.description}\n\n{header}{''.join(rows)}"


if __name__ == "__main__":
    print(reference(), end="")
