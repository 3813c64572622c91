"""Tables that mdf computes from other tables, and keeps up to date."""
