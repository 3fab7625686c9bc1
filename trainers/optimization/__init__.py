"""What all trained networks share: the optimiser, schedules and basic losses."""
