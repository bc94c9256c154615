"""Running seeded tasks on threads, on processes or on a cluster, with the same results."""
