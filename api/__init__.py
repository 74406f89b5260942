"""Train convolutional and recurrent networks from a YAML file. Only `__all__` is public."""

__all__: list[str] = []
