from .agent import ExportedAgent as ExportedAgent
from .exported import Exported as Exported
