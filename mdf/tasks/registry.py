"""The list of tasks."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mdf.tasks.task import Task

# Named and not imported, so that a command loads only the task that it runs.
TASKS = {
    "links": "mdf.tasks.links.task:TASK",
    "context": "mdf.tasks.context.task:TASK",
    "pcars": "mdf.tasks.pcars.task:TASK",
    "apps": "mdf.tasks.apps.task:TASK",
}


def task_named(name: str) -> "Task":
    """The declaration of one of `TASKS`."""
    return pkgutil.resolve_name(TASKS[name])
