"""A phone with ContextKit: its 22 probes, their log lines, and the uploads that it makes of them."""
