"""One declaration per table: columns, types, units, sampling period and privacy class."""

from mdf.schema.app_samples import APP_SAMPLES
from mdf.schema.apps import APPS
from mdf.schema.declaration import TIME, Column, Privacy, Table
from mdf.schema.online import ONLINE
from mdf.schema.places import PLACES
from mdf.schema.records import RECORDS
from mdf.schema.sensors import APP_EVENTS, SENSORS
from mdf.schema.social import SOCIAL

TABLES: dict[str, Table] = {
    t.name: t for t in (*SENSORS, APP_EVENTS, *APPS, APP_SAMPLES, *SOCIAL, *ONLINE, *PLACES, *RECORDS)
}

__all__ = ["SENSORS", "TABLES", "TIME", "Column", "Privacy", "Table"]
