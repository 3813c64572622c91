from .data.types import Queries as Queries
from .data.types import TrainingSet as TrainingSet
from .predictor import ContextPredictor as ContextPredictor
