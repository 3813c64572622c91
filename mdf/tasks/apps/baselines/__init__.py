"""The models that DeepAPP is compared with. Each is tuned on validation days."""
