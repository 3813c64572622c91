"""Publishing a study, and taking people out of it: release, audit and withdrawal."""
