"""The sections of a configuration, each a pydantic model."""
