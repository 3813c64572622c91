"""The benchmarked tasks, one package each, and the splits, metrics and intervals that they share."""

# Task name -> its `Task`, imported on use.
TASKS = {
    "context": "mdf.tasks.context:TASK",
    "pcars": "mdf.tasks.pcars:TASK",
}
