"""The server that ContextKit phones upload to."""
