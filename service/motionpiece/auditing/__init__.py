"""Finds the episodes of a dataset that are worth a look.

Workers read whole episodes (reading) and reduce each to a few numbers for each column (measures).
A sample of those says what is usual in the dataset (norms), and every episode is then compared with
it (checks) and with the others (duplicates). `running` is the driver, and `page` draws its results.
"""
