"""The lossy layer: from actions to cells within a tolerance, and how that is fitted to data.

`rules` turns the user's options into one rule per column, `chunks` cuts episodes into chunks,
`statistics` and `trials` measure them shard by shard, and `design` picks each column's `Column`.
"""
