from .history import AppHistory as AppHistory
from .history import Description as Description
from .history import moments as moments
from .kernels import APP_FEATURES as APP_FEATURES
from .kernels import MOMENT_FEATURES as MOMENT_FEATURES
from .state import CONTEXTS as CONTEXTS
from .state import NEVER as NEVER
from .table import app_history_features as app_history_features
