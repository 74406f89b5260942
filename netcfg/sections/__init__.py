"""The keys of each section of a config, apart from `layers`."""
