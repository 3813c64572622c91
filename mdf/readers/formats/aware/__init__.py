"""AWARE's exports: one CSV file per sensor, which is recognised by its columns. Start with `reader`."""
