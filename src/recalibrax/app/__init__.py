"""Files, plots, reports and the command line."""
