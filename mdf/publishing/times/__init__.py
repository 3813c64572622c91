"""A release's local times, with every trace of a change of the clocks hidden."""
