"""Keeping identities out of a study: its key, pseudonyms, and recognising those who withdrew."""
