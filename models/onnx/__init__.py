"""Writes, checks, reads and plays ONNX models."""
