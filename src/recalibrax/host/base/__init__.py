"""What every other package stands on: errors, columns, labels, printing, files and running JAX."""
