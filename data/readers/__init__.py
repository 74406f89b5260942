"""A reader for each kind of file that is not a table, and the built-in data sets."""
