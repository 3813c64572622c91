"""Small programs on mdf: the upload collector, the prediction server and the phone's preloader."""
