"""The glue to Numba. Only this folder uses its private parts."""
