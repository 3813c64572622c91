"""From raw smartphone sensing uploads to a pseudonymised study, features and honest benchmarks."""

import pkgutil
from typing import TYPE_CHECKING, Any

from mdf.errors import MdfError

if TYPE_CHECKING:
    from mdf.conversion.converting import convert as convert
    from mdf.downloads import download as download
    from mdf.exporting import export as export
    from mdf.features.compute import compute_features as compute_features
    from mdf.features.context import context_at as context_at
    from mdf.features.context import context_now as context_now
    from mdf.features.context import context_table as context_table
    from mdf.features.outcomes import join_features as join_features
    from mdf.graphs.export import graph as graph
    from mdf.loading.importing import import_table as import_table
    from mdf.loading.ingest import ingest as ingest
    from mdf.loading.listing import sources as sources
    from mdf.loading.removal import remove as remove
    from mdf.places.build import find_places as find_places
    from mdf.publishing.audit import audit as audit
    from mdf.publishing.release import release as release
    from mdf.publishing.withdrawal import withdraw as withdraw
    from mdf.recipes.running import run as run
    from mdf.report.page import write_report as write_report
    from mdf.simulator import simulate as simulate
    from mdf.study.info import info as info
    from mdf.study.integrity import check as check
    from mdf.study.study import Study as Study
    from mdf.study.study import open_study as open  # noqa: F401
    from mdf.tasks.bench import bench as bench
    from mdf.tasks.models import load_model as load_model
    from mdf.tasks.models import predict as predict
    from mdf.tasks.models import train as train
    from mdf.tour import demo as demo

# Imported on first use, so that `import mdf` and `mdf --help` stay instant.
_PUBLIC = {
    "Study": "mdf.study.study:Study",
    "bench": "mdf.tasks.bench:bench",
    "convert": "mdf.conversion.converting:convert",
    "demo": "mdf.tour:demo",
    "export": "mdf.exporting:export",
    "import_table": "mdf.loading.importing:import_table",
    "info": "mdf.study.info:info",
    "ingest": "mdf.loading.ingest:ingest",
    "sources": "mdf.loading.listing:sources",
    "remove": "mdf.loading.removal:remove",
    "check": "mdf.study.integrity:check",
    "open": "mdf.study.study:open_study",
    "find_places": "mdf.places.build:find_places",
    "compute_features": "mdf.features.compute:compute_features",
    "join_features": "mdf.features.outcomes:join_features",
    "context_table": "mdf.features.context:context_table",
    "graph": "mdf.graphs.export:graph",
    "write_report": "mdf.report.page:write_report",
    "train": "mdf.tasks.models:train",
    "predict": "mdf.tasks.models:predict",
    "load_model": "mdf.tasks.models:load_model",
    "release": "mdf.publishing.release:release",
    "audit": "mdf.publishing.audit:audit",
    "withdraw": "mdf.publishing.withdrawal:withdraw",
    "run": "mdf.recipes.running:run",
    "download": "mdf.downloads:download",
    "context_at": "mdf.features.context:context_at",
    "context_now": "mdf.features.context:context_now",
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
