"""One workload for each of the thirteen Berkeley dwarfs."""
