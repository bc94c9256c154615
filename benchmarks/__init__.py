"""tinysid and its peers, side by side. Run: python -m benchmarks DATA_FOLDER"""
