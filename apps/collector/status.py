"""The page that shows when each phone last reported."""

import time
from datetime import UTC, datetime

from jinja2 import Environment

from .inbox import Phone

SILENT_HOURS = 24
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Cache-Control": "no-store",
}
_PAGE = Environment(autoescape=True).from_string("""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>mdf collector</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2rem } table { border-collapse: collapse }
th, td { padding: .3rem 1rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left } .silent { color: #b3261e; font-weight: 600 }
</style>
<h1>{{ rows | length }} phone(s), {{ silent }} silent for over {{ limit }} hours</h1>
<table><tr><th>Install<th>Last report (UTC)<th>Hours ago<th>Uploads<th>MB
{% for phone, when, hours in rows %}<tr{% if hours > limit %} class="silent"{% endif %}>
<td>{{ phone.install }}
<td>{{ when }}<td>{{ "%.1f" % hours }}<td>{{ phone.uploads }}<td>{{ "%.1f" % (phone.size / 1e6) }}
{% endfor %}</table>
{% if ingest %}<h2>Last ingest</h2><pre>{{ ingest }}</pre>{% endif %}
""")


def status_page(phones: list[Phone], ingest: str | None) -> str:
    rows = [
        (
            phone,
            f"{datetime.fromtimestamp(phone.last_report, UTC):%Y-%m-%d %H:%M}",
            (time.time() - phone.last_report) / 3600,
        )
        for phone in phones
    ]
    silent = sum(hours > SILENT_HOURS for _, _, hours in rows)
    return _PAGE.render(rows=rows, silent=silent, limit=SILENT_HOURS, ingest=ingest)
