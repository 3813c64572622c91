"""Link prediction: who will meet tomorrow, and which ties does a graph miss?"""

from mdf.tasks.links.held_out import held_out
from mdf.tasks.links.options import BenchOptions
from mdf.tasks.links.protocols import LEAKS, prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare,
    protocols=tuple(LEAKS),
    models={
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
    },
    slow=("deepwalk", "node2vec", "network"),
    options=BenchOptions,
    held_out=held_out,
)
