"""Seeded logs of simulated plants with a known truth. Nothing here imports tinysid."""
