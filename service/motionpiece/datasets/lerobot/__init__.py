"""LeRobot's `meta` folder: what it states (metadata), and where the rows disagree (audit).

LeRobot is a layout and not a file format. Its data files are read like any others.
"""
