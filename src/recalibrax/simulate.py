"""Simulated cohorts with known true risks. The horizon is 1."""

from recalibrax.core.simulate import Scenario
from recalibrax.host.tools.simulate import SimulatedCohort, competing_risks, illness_death, scenario

__all__ = ["Scenario", "SimulatedCohort", "competing_risks", "illness_death", "scenario"]
