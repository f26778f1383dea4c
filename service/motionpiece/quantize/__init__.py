"""The lossy layer: from actions to cells within a tolerance, and back.

`chunks` cuts episodes into chunks. A column's kind (`kinds/`) turns its values into a path, and a
basis (`bases/`) approximates that path with whole numbers. `column` holds what both need, and
`rules` turns the user's options into one rule per column.
"""
