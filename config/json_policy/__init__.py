"""The file format of JSON policies."""
