"""Several processes that a launcher started, and training that they share."""
