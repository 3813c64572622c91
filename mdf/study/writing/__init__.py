"""Changing a study: the writer, its transaction, and the merging, editing and migrating of rows."""
