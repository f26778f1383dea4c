"""The ways to approximate a column's path with whole numbers. Each basis is one folder here."""
