"""collctl map beside Scotch, at scale, and under a real MPI program."""
