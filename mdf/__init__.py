"""From raw smartphone sensing uploads to a pseudonymised study, features and honest benchmarks."""

import lazy_loader

from mdf import study
from mdf._utils.version import __version__ as __version__

# Every entry point imports this module, so a study can rebuild its derived tables wherever it is opened.
study.DERIVATIONS_DECLARED_IN = "mdf.derived:DERIVATIONS"

# The public names are listed in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
