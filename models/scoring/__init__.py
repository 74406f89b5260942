"""A model's scores on samples whose targets are known."""
