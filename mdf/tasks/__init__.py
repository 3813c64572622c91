"""The benchmarked tasks, one package each, and the splits, metrics and intervals that they share."""

# Task name -> its `Task` and its `Trainer`, imported on use.
TASKS = {name: f"mdf.tasks.{name}:TASK" for name in ("links", "context", "pcars", "apps")}
TRAINERS = {name: f"mdf.tasks.{name}.training:TRAINER" for name in TASKS}
