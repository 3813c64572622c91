"""The models of the links task."""

MODELS = {
    "cn": "mdf.tasks.links.baselines:CommonNeighbours",
    "rai": "mdf.tasks.links.baselines:ResourceAllocation",
    "ji": "mdf.tasks.links.baselines:Jaccard",
    "aai": "mdf.tasks.links.baselines:AdamicAdar",
    "pa": "mdf.tasks.links.baselines:PreferentialAttachment",
    "neh": "mdf.tasks.links.baselines:CombinedHeuristics",
    "met-before": "mdf.tasks.links.baselines:MetBefore",
    "contact-count": "mdf.tasks.links.baselines:ContactCount",
    "lightgbm": "mdf.tasks.links.boosting:BoostedTrees",
    "deepwalk": "mdf.tasks.links.embeddings:DeepWalk",
    "node2vec": "mdf.tasks.links.embeddings:Node2Vec",
    "network": "mdf.tasks.links.network:PaperNetwork",
}
