from .columns import COLUMNS as COLUMNS
from .columns import SENSORS as SENSORS
from .columns import as_numbers as as_numbers
from .minutes import context_batches as context_batches
from .minutes import context_table as context_table
from .minutes import write_context_table as write_context_table
from .moments import context_at as context_at
from .moments import context_now as context_now
