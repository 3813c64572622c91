"""One declaration per table: columns, types, units, sampling period and privacy class."""

from mdf.schema.apps import APP_CATEGORIES, APP_SAMPLES
from mdf.schema.declaration import TIME, Column, Privacy, Table
from mdf.schema.online import CONTACTS, ONLINE
from mdf.schema.places import PLACES
from mdf.schema.records import RECORDS
from mdf.schema.sensors import APP_EVENTS, SENSORS

TABLES: dict[str, Table] = {
    table.name: table
    for table in (*SENSORS, APP_EVENTS, APP_CATEGORIES, APP_SAMPLES, CONTACTS, *ONLINE, *PLACES, *RECORDS)
}

__all__ = ["SENSORS", "TABLES", "TIME", "Column", "Privacy", "Table"]
