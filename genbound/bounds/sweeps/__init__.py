"""A bound at many points: grids, sweeps and searches."""
