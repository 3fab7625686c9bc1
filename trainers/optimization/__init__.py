"""The parts of training that all networks share: Adam, schedules and basic losses."""
