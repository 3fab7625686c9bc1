"""The networks, which map tensors to tensors, and their import and export."""
