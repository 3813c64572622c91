"""The data of the links task: reading it from a study, and what a model is shown of it."""
