"""The models of the pcars task."""

MODELS = {
    "popular": "mdf.tasks.pcars.baselines:Popular",
    "frequent": "mdf.tasks.pcars.baselines:Frequent",
    "recent": "mdf.tasks.pcars.baselines:Recent",
    "lightgbm": "mdf.tasks.pcars.ranker:Ranker",
    "fm": "mdf.tasks.pcars.factors:FactorisationMachine",
    "tree": "mdf.tasks.pcars.tree:PaperTree",
    "network": "mdf.tasks.pcars.network:PaperNetwork",
}
