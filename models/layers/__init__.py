"""The layers that networks are built from: encoders, memory and heads."""
