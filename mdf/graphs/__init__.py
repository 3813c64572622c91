"""Encounters, social graphs, link heuristics and node embeddings."""
