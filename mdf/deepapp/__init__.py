"""DeepAPP (Shen et al.): an actor-critic that predicts the apps of the next time slot."""
