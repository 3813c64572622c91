"""Homes and places of work: inferred from stays, or given by the researcher."""
