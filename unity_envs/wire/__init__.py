"""Implements the gRPC protocol between a trainer and Unity."""
