"""The parts of a withdrawal: someone's codes, phones, sources, sightings and damaged files."""
