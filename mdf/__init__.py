"""From raw smartphone sensing uploads to a pseudonymised study, features and honest benchmarks."""

import pkgutil
from typing import TYPE_CHECKING, Any

from mdf.errors import MdfError

if TYPE_CHECKING:
    from mdf.loading.importing import import_table as import_table
    from mdf.loading.ingest import ingest as ingest
    from mdf.simulator import simulate as simulate
    from mdf.study.export import export as export
    from mdf.study.info import info as info
    from mdf.study.study import Study as Study
    from mdf.study.study import open_study as open  # noqa: F401
    from mdf.tasks.bench import bench as bench
    from mdf.tour import demo as demo

# Imported on first use, so that `import mdf` and `mdf --help` stay instant.
_PUBLIC = {
    "Study": "mdf.study.study:Study",
    "bench": "mdf.tasks.bench:bench",
    "demo": "mdf.tour:demo",
    "export": "mdf.study.export:export",
    "import_table": "mdf.loading.importing:import_table",
    "info": "mdf.study.info:info",
    "ingest": "mdf.loading.ingest:ingest",
    "open": "mdf.study.study:open_study",
    "simulate": "mdf.simulator:simulate",
}
__all__ = ["MdfError", *_PUBLIC]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("mdf")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'mdf' has no attribute {name!r}")
    return pkgutil.resolve_name(_PUBLIC[name])


def __dir__() -> list[str]:
    return __all__
