"""The bootstrap: what is drawn, how replicates are dispatched, the shortcuts, and the intervals."""
