"""The two promises: programs keep working, and stored files keep opening.

These tests use only the `trainnet` command and the names in `trainnet.__all__`. What a release
recorded is never edited; `record.py` adds the next one's.
"""
