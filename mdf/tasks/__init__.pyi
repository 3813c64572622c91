from .result import Benchmark as Benchmark
from .task import Predictions as Predictions
from .training import TrainedModel as TrainedModel
