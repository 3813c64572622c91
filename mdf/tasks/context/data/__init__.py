"""The data of the context task: labelled samples, their features, and what a model is shown of them."""
