from .data.inputs import Queries as Queries
from .data.inputs import TrainingSet as TrainingSet
from .data.inputs import Uses as Uses
from .predictor import AppRecommender as AppRecommender
