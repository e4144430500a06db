"""Tables as people save them: CSV, TSV, Parquet, xlsx and Stata. Nothing here imports JAX."""
