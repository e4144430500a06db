"""Updates: what they all share, the maximum-likelihood fit, and the shrunken one."""
