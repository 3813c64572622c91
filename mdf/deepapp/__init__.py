"""DeepAPP (Shen et al., 2021): an actor-critic that predicts the apps of the next time slot."""
