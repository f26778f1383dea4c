"""A LeRobot plugin: pi0_fast with an exported tokenizer and its mask, as `pi0_fast_motionpiece`.

LeRobot imports every module here when given
`--policy.discover_packages_path=motionpiece.adapters.lerobot`, and finds them by their names. They
need LeRobot, and this package itself does not.
"""
