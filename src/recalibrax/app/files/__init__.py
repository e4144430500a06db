"""Tables as people save them, with one module for each family of formats. Nothing here imports JAX."""
