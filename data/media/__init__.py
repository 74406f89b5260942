"""Pictures and sounds: data with a file for each sample."""
