"""Implements the protocol of ML-Agents 0.4, which calls itself API-4."""
