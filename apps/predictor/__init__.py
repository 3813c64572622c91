"""The server that phones ask for predictions."""
