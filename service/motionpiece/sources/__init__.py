"""What to read, and what its values imply, with NumPy alone.

A `Source` says what to read. A `Profile` is all that the driver learns of the values, and every
guess about a column is a function of it. The `datasets` folder reads sources that are files.
"""
