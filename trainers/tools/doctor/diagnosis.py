"""Plays a game at random, describes it, and writes a configuration to start from."""

import itertools
import shutil
import tempfile
import time
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import yaml

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import LocalCollector, PolicySlot
from brainforge.trainers.acting.policy import RandomPolicy
from brainforge.trainers.checkpoints.files import write_atomically
from brainforge.trainers.data.episodes import BrainKey
from brainforge.trainers.runtime.interrupts import stop_on_signals
from brainforge.trainers.tools.doctor.observer import Observer
from brainforge.trainers.tools.doctor.symptoms import symptoms
from brainforge.trainers.tuning.fitter import BehaviorCounter, fit
from brainforge.unity_envs.games import find_game, with_steady_players
from brainforge.unity_envs.pool import Pool
from brainforge.unity_envs.steps import PLAYER_SHIFT

_PATIENCE = 5
"""Play lasts up to this many times longer while a reward or an episode's end is missing."""
_HEADER = "# Fitted by brainforge doctor to what it saw in random play. Change what you like.\n"


def diagnose(
    settings: RunSettings, scene: str | None, steps: int, output: Path | None, force: bool = False
) -> dict[str, Any]:
    """Return each behaviour's figures and findings, and the path of the YAML that is written."""
    if steps < 2:
        raise UserError(f"--steps is {steps}, which shows nothing. Give a few hundred.")
    _choose_output(output, force)  # A refusal should not cost a game.
    settings = with_steady_players(settings.with_seed())
    open_game = find_game(settings, scene)
    logs = Path(tempfile.mkdtemp(prefix="brainforge-doctor-"))
    with stop_on_signals() as stop, open_game(logs) as pool:
        result = examine(pool, settings, steps, stop)
    shutil.rmtree(logs)  # They stay after a failure, whose message points to them.

    fitted = {name: behavior["settings"] for name, behavior in result["behaviors"].items()}
    text = yaml.safe_dump({"behaviors": fitted}, sort_keys=False, allow_unicode=True)
    path = _choose_output(output, force)
    write_atomically(path, (_HEADER + text).encode())
    return result | {"config": str(path)}


def examine(pool: Pool, settings: RunSettings, steps: int, stop: Event) -> dict[str, Any]:
    """Answer each player `steps` times with random actions, and describe what was seen."""
    collector, counter = LocalCollector(pool), BehaviorCounter(pool.players)
    slot = PolicySlot(RandomPolicy(settings.env_settings.seed))
    slots: dict[BrainKey, PolicySlot] = {}
    observers: dict[str, Observer] = {}
    answers, began = 0, 0.0

    def has_seen_enough() -> bool:
        is_missing = not all(o.has_reward and o.has_episode for o in observers.values())
        return answers >= steps * pool.players * (_PATIENCE if is_missing else 1)

    while not (collector.game.closed or stop.is_set() or has_seen_enough()):
        with np.errstate(invalid="ignore"):  # A game's NaN is a finding, and needs no warning.
            result = collector.collect(slots)
        if not observers:  # Until now, the game was only starting.
            began = time.perf_counter()
        for turn in result.new_brains:
            for brain in [entry.brain for entry in turn.steps]:
                slots[brain.key] = slot
                observers.setdefault(brain.name, Observer(brain))
        asking = [entry for entry in result.turn.steps if not entry.done]
        answers += len({player for e in asking for player in (e.ids >> PLAYER_SHIFT).tolist()})
        counter.add(result.turn)
        for entry in result.turn.steps:
            observers[entry.brain.name].add_steps(entry)
        for (name, _), episodes in result.episodes:
            observers[name].add_episodes(episodes.agents)
    if not answers:
        raise UserError("No agent had asked for a decision yet. Let the game play for a moment.")

    seconds = time.perf_counter() - began
    behaviors = {}
    for name, observer in observers.items():
        seen = counter.info(name)._replace(lacks_rewards=not observer.has_reward)
        figures = observer.summary(seconds)
        behaviors[name] = {
            "agents": seen.agents,
            "teams": list(seen.teams),
            "groups": seen.has_groups,
            **figures,
            "findings": [finding._asdict() for finding in symptoms(figures)],
            "settings": fit(seen),
        }
    return {"seconds": round(seconds, 3), "behaviors": behaviors}


def _choose_output(output: Path | None, force: bool) -> Path:
    if output is None:
        names = (f"tuned-{n}.yaml" if n > 1 else "tuned.yaml" for n in itertools.count(1))
        return next(path for path in map(Path, names) if force or not path.exists())
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give --output the name of a YAML file.")
    if output.exists() and not force:
        raise UserError(f"{output} exists. Replace it with --force, or pick another --output.")
    return output
