"""Stays: the spells that someone spends in one spot, including those in which no fix was logged."""
