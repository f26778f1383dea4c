"""Encoded folders: the stage that makes their rows, and writing, updating and reading them.

`episodes` turns what a dataset's segments read into Arrow rows, and `stage` those into rows of
tokens. `planning` decides which episodes each part holds, and `folder` how parts are committed.
"""
