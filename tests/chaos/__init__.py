"""What the chaos job and the multi-node check share."""
