"""Pure JAX functions. They follow the caller's dtype and report trouble as a status, never by raising."""
