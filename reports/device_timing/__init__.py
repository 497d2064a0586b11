"""Times and hardware counters of the project's own kernels on an Nvidia GPU."""
