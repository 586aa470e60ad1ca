"""Find the memory that outlives a run of a sweep, and what holds it."""
