from .compute import compute_features as compute_features
