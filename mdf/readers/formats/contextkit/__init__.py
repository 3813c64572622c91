"""ContextKit's uploads: zips of tab-separated logs, one per probe. Start with `reader`."""
