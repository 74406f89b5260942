"""A trained model as an ONNX graph. Only this package needs the `onnx` extra."""
