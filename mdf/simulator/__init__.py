"""A seeded, made-up study in ContextKit's raw format or in each logging style, with its ground truth."""

from mdf.simulator.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
