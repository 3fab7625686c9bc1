"""The names in a run's folder that more than one part knows. They are `mlagents-learn`'s."""

CONFIGURATION = "configuration.yaml"
LOGS = "run_logs"
STATUS, TIMERS = "training_status.json", "timers.json"  # in LOGS
