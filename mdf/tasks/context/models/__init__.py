"""The models of the context task, by name. Each is imported only when it is asked for."""

MODELS = {
    "majority": "mdf.tasks.context.models.base:Majority",
    "logistic": "mdf.tasks.context.models.baselines:BalancedLogistic",
    "tree": "mdf.tasks.context.models.baselines:ContextTree",
    "network": "mdf.tasks.context.models.network:ContextNetwork",
    "lightgbm": "mdf.tasks.context.models.boosting:ContextBooster",
}
