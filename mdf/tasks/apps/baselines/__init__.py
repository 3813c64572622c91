"""The rivals of DeepAPP, each tuned on validation days."""
