"""Recognising what gives people away, for the release that removes it and the audit that looks for it."""
