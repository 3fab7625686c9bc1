"""Statistics, TensorBoard, the console and timers."""
