"""The training loop, scores, run folders and model files."""
