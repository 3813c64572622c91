"""The recommenders, by the names that `mdf bench` and `mdf train` know."""

MODELS = {
    "popular": "mdf.tasks.pcars.models.baselines:Popular",
    "frequent": "mdf.tasks.pcars.models.baselines:Frequent",
    "recent": "mdf.tasks.pcars.models.baselines:Recent",
    "lightgbm": "mdf.tasks.pcars.models.ranker:Ranker",
    "fm": "mdf.tasks.pcars.models.factorisation:FactorisationRecommender",
    "tree": "mdf.tasks.pcars.models.tree:SampleTree",
    "network": "mdf.tasks.pcars.models.network:SampleNetwork",
}
