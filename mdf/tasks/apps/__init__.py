"""App prediction: which apps will someone use in the next few minutes?

A model of this task fits a `TrainingSet`, and answers `Queries` with one `AppScores` for each participant.
"""

import lazy_loader

# The public names are listed in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
