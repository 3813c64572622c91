"""Loading one table from a user's own file or frame, for `mdf import`."""
