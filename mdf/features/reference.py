"""The feature reference: `python -m mdf.features.reference > docs/feature-reference.md`."""

from mdf.features.catalogue import SENSORS
from mdf.features.declaration import Sensor

INTRODUCTION = """# Feature reference

Made from the declarations in `mdf/features`. [Features](features.md) explains segments, coverage and nulls.

Each sensor, and the `phone` as a whole, also has `<sensor>_coverage` and `<sensor>_valid_hours`, both shares
from 0 to 1. The unit `clock h` is local time in hours after the midnight that begins the row's `date`, so
25.5 is 01:30 on the next day. An episode or stay that crosses a boundary counts in each segment, with its
part there.
"""


def reference() -> str:
    return "\n".join([INTRODUCTION, *map(_section, SENSORS)])


def _section(sensor: Sensor) -> str:
    rows = (
        f"| `{sensor.name}_{f.name.format(f'<{view.per}>')}` | {f.unit} | {f.definition} |\n"
        for view in sensor.views
        for f in view.features
    )
    header = "| Column | Unit | Definition |\n|---|---|---|\n"
    return f"## `{sensor.name}`\n\nFrom `{sensor.table}`. {sensor.description}\n\n{header}{''.join(rows)}"


if __name__ == "__main__":
    print(reference(), end="")
