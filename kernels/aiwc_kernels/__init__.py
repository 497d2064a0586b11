"""The bundled workloads."""
