"""Files to arrays, splits, scalers and label maps."""
