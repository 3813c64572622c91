"""The protocol `events`: will this person call, write to or meet that one at this moment?"""

# Each model is imported only when it is asked for.
MODELS = {
    "edgebank": "mdf.tasks.links.events.baselines:EdgeBank",
    "recency": "mdf.tasks.links.events.baselines:Recency",
    "lightgbm": "mdf.tasks.links.events.boosting:EventBooster",
}
PROTOCOL = "events"
