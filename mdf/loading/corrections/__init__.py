"""Changing stored rows to match a new zone, region or roster, and repairing damaged files."""
