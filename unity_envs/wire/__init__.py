"""The gRPC protocol between a trainer and Unity."""
