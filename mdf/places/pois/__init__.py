"""Points of interest (POIs): reading them from map files, and describing what lies around a position."""
