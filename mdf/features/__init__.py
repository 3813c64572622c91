"""Features of sensor data: per segment of local time, before a survey answer, or at one moment.

`sensors` declares the built-in features, `selection` chooses among them, and `engine` computes them for
`compute_features`, `join_features` and the scikit-learn `FeatureExtractor`. `context` and `app_history`
describe single moments, as the inputs of models.
"""

import lazy_loader

# The public names are listed in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
