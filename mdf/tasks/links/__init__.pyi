from .data.graph import ObservedGraph as ObservedGraph
from .data.types import LabelledPairs as LabelledPairs
from .data.types import Queries as Queries
from .data.types import TrainingSet as TrainingSet
from .predictor import LinkPredictor as LinkPredictor
