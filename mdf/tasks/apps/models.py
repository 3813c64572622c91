"""The models of the apps task."""

MODELS = {
    "mfu": "mdf.tasks.apps.baselines.mfu:fit",
    "previous-slot": "mdf.tasks.apps.repeats:previous_slot",
    "last-active": "mdf.tasks.apps.repeats:last_active",
    "falcon": "mdf.tasks.apps.baselines.falcon:fit",
    "appm": "mdf.tasks.apps.baselines.appm:fit",
    "lightgbm": "mdf.tasks.apps.baselines.lightgbm:fit",
    "deepapp": "mdf.tasks.apps.agent:default",
    "lstm": "mdf.tasks.apps.baselines.lstm:fit",
    "dqn": "mdf.tasks.apps.baselines.dqn:fit",
    "deepapp-paper": "mdf.tasks.apps.agent:paper",
}
