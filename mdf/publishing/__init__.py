"""What leaves a study: releases and their audit, exported tables, and participants who withdraw.

| Module | Job |
|---|---|
| `release`, `audit`, `withdrawal`, `export` | One command each |
| `policy` | What a release may hold |
| `records`, `checksums` | Where a study's releases are, and which files a release has |
| `building` | Choosing a release's columns, masking their values, and writing its documents |
| `times` | Local times that do not give the date shift away |
| `leaks` | Recognising identifiers, dates and free text, and measuring the risk that remains |
| `erasing` | The parts of a withdrawal |
"""
