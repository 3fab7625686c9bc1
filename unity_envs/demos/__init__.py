"""Reads the .demo files of Unity's Demonstration Recorder."""
