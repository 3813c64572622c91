"""The models of the links task, by name. Each is imported only when it is asked for."""

MODELS = {
    "cn": "mdf.tasks.links.models.baselines:CommonNeighbours",
    "rai": "mdf.tasks.links.models.baselines:ResourceAllocation",
    "ji": "mdf.tasks.links.models.baselines:Jaccard",
    "aai": "mdf.tasks.links.models.baselines:AdamicAdar",
    "pa": "mdf.tasks.links.models.baselines:PreferentialAttachment",
    "neh": "mdf.tasks.links.models.baselines:CombinedHeuristics",
    "met-before": "mdf.tasks.links.models.baselines:MetBefore",
    "contact-count": "mdf.tasks.links.models.baselines:ContactCount",
    "lightgbm": "mdf.tasks.links.models.boosting:LinkBooster",
    "deepwalk": "mdf.tasks.links.models.embeddings:DeepWalk",
    "node2vec": "mdf.tasks.links.models.embeddings:Node2Vec",
    "network": "mdf.tasks.links.models.network:LinkNetwork",
}
