"""What the tests share: backends under guard, references, and the case table."""
