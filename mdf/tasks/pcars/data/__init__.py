"""From a study to the numbers that a recommender is given."""
