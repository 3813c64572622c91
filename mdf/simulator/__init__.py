"""A seeded, made-up study in ContextKit's raw format, with its ground truth."""

from mdf.simulator.simulation import Simulation, simulate

__all__ = ["Simulation", "simulate"]
