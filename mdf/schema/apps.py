"""What is known of apps."""

from mdf.schema.declaration import Table

APPS: tuple[Table, ...] = ()
