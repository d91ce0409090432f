"""Policies as C and ONNX."""
