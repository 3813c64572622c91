"""DeepAPP's front end, simulated on one participant's log."""
