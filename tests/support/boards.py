"""Writes made-up runs, as brainforge or as mlagents-learn would."""

import json

import yaml
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from brainforge.trainers.checkpoints.run_folder import BehaviorFolder

EVERY = 1000


def write_board(run, curves, behavior="Ball", after=0, began=1e9, official=False):
    """A summary every 1,000 steps and 10 seconds, from the step `after` on."""
    folder = BehaviorFolder(run, behavior).path
    folder.mkdir(parents=True, exist_ok=True)
    events = [Event(wall_time=began, file_version="brain.Event:2")]
    if not official:
        start = SessionLog(status=SessionLog.START)
        events.append(Event(wall_time=began, step=after + 1, session_log=start))
    for number, row in enumerate(zip(*curves.values(), strict=True), 1):
        values = [Summary.Value(tag=t, simple_value=v) for t, v in zip(curves, row, strict=True)]
        when = {"wall_time": began + 10 * number, "step": after + EVERY * number}
        for together in [[value] for value in values] if official else [values]:
            events.append(Event(summary=Summary(value=together), **when))
    path = folder / f"events.out.tfevents.{began:.0f}.host"
    with path.open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return path


def write_logs(run, settings=None, **seconds):
    (run / "run_logs").mkdir(parents=True)
    (run / "configuration.yaml").write_text(yaml.safe_dump(settings or {}))
    timers = {"children": {name: {"total": total} for name, total in seconds.items()}}
    (run / "run_logs" / "timers.json").write_text(json.dumps(timers))
