"""App prediction: which apps will someone use in the next few minutes?"""

from mdf.deepapp.questions import PROTOCOLS
from mdf.tasks.apps.held_out import held_out
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.protocols import prepare
from mdf.tasks.task import Task

TASK = Task(
    prepare,
    protocols=PROTOCOLS,
    models={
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
    },
    slow=("lstm", "dqn", "deepapp-paper"),
    options=Options,
    held_out=held_out,
)
