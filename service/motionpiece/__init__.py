"""MotionPiece: a fast, error-bounded tokenizer for robot actions."""
