"""What really happens: the town, its people, where they go, whom they meet and which apps they use."""
