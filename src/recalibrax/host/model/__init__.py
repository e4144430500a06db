"""The recalibration model on a cohort: its design, its uncertainty, and what can be said of it."""
