"""Keras models as one ONNX or LiteRT file, and running such a file without Keras."""
