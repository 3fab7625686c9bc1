"""Defines the protobuf messages. `python dev.py proto` regenerates their modules."""
