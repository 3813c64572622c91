"""Features of sensor data, per participant and segment of local time."""
