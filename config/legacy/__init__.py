"""Reads the configuration files of ML-Agents 0.3 to 0.16."""
