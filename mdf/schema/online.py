"""The tables of online social data."""

from mdf.schema.declaration import Table

ONLINE: tuple[Table, ...] = ()
