"""The study report, and its plots."""
