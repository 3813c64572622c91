"""Three programs on mdf's public names: the upload collector, the prediction server and the preloader."""
