"""Field-aware factorization machines."""
