"""The fit and evaluate commands as calls, for datasets as a notebook holds them.

Importing it needs NumPy alone. What reads datasets is imported when a dataset is given.
"""
