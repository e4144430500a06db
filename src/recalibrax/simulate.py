"""Simulated cohorts with known true risks. The horizon is 1."""

from recalibrax.host.tools.simulate import SimulatedCohort, competing_risks, illness_death, scenario

__all__ = ["SimulatedCohort", "competing_risks", "illness_death", "scenario"]
