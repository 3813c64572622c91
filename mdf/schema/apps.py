"""The tables about apps that phones do not log: categories, and ready-made samples for recommendation."""

from mdf.schema.columns import NOT_NEGATIVE, PARTICIPANT, measure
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
APP_SAMPLES = Table(
    "app_samples",
    "Who used which app in which context, with no times",
    (
        PARTICIPANT,
        Column("app", "string", Privacy.APP, "Package name, or any id of an item", required=True),
        measure("used", "bool", "False in a negative sample; null counts as true"),
        measure(
            "count", "int", "The uses that the row sums up; it is one sample all the same", "", NOT_NEGATIVE
        ),
        Column("category", "string", Privacy.APP, "The app's category"),
        Column("label", "string", Privacy.LOCATION, "The situation, such as home or work"),
        measure("part_of_day", "string", "Such as morning"),
        measure("day_of_week", "string", "Such as monday"),
        measure("day_type", "string", "Such as weekend"),
        Column("weather", "string", Privacy.LOCATION, "Such as sunny"),
        Column("country", "string", Privacy.LOCATION, "Name or code"),
        Column("city", "string", Privacy.LOCATION, "Name or code"),
        *(
            Column(f"context_{number}", "string", Privacy.PRIVATE, "Any other context")
            for number in (1, 2, 3, 4)
        ),
    ),
)
