"""The 22 logs of one phone. Each probe returns frames made by `lines.log` or `lines.scan`."""
