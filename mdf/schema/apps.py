"""What is known of apps."""

from mdf.schema.columns import measure
from mdf.schema.declaration import Column, Privacy, Table

APP_CATEGORIES = Table(
    "app_categories",
    "The study's own app categories, which override the built-in ones",
    (
        Column("app", "string", Privacy.APP, "Package name", required=True),
        Column(
            "category", "string", Privacy.APP, "Any name; `launcher`, `system` and `sensing` mark the app"
        ),
        measure(
            "is_system", "bool", "Left out of the app tasks; null leaves that to the category and to mdf"
        ),
    ),
    partitioned=False,
)
APPS = (APP_CATEGORIES,)
