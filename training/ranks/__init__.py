"""Trains one network on several processes (ranks) that a launcher has started."""
