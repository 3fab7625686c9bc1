"""Puts the result of `doctor` into lines for the console."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from brainforge.config.text import printable

_FINDING = textwrap.TextWrapper(100, initial_indent="  ! ", subsequent_indent="    ")


def describe_diagnosis(result: Mapping[str, Any]) -> str:
    lines = []
    for name, behavior in result["behaviors"].items():
        lines += [f"{name}: {_describe_agents(behavior)}"]
        lines += [f"  {label:<9} {text}" for label, text in _rows(behavior)]
        for finding in behavior["findings"]:
            lines += _FINDING.wrap(finding["message"])
        lines += [""] if behavior["findings"] else ["  Nothing looks wrong.", ""]
    lines += [f"Wrote {result['config']}. Give it to brainforge train, with the same player flags."]
    return printable("\n".join(lines))


def _describe_agents(behavior: Mapping[str, Any]) -> str:
    agents, teams = behavior["agents"], len(behavior["teams"])
    parts = [f"{agents} agent{'s' * (agents != 1)}"]
    return ", ".join(parts + [f"{teams} teams"] * (teams > 1) + ["in groups"] * behavior["groups"])


def _rows(behavior: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for sensor in behavior["sensors"]:
        span = "" if sensor["min"] is None else f", {sensor['min']:.3g} to {sensor['max']:.3g}"
        yield "sensor", f"{sensor['name']}: {sensor['kind']} {sensor['shape']}{span}"
    continuous, branches, masked = behavior["actions"].values()
    actions = [f"{continuous} continuous"] * bool(continuous)
    actions += [f"branches {branches}"] * bool(branches) + ["masked"] * masked
    yield "actions", ", ".join(actions) or "none"
    if rewards := behavior["step_reward"]:
        share = behavior["rewarded_share"]
        yield "reward", f"{_spread(rewards)} a step; {share:.1%} of steps have a non-zero reward"
    if count := behavior["episodes"]:
        cut = behavior["interrupted_episodes"]
        yield "episodes", f"{count:,} ended, {cut:,} of them interrupted"
        yield "", f"length {_spread(behavior['episode_length'])}"
        yield "", f"reward {_spread(behavior['episode_reward'])}"
        if behavior["groups"]:
            yield "", f"group reward {_spread(behavior['episode_group_reward'])}"
    yield "speed", f"{behavior['steps_per_second']:,} steps/s over {behavior['steps']:,} steps"
    settings = behavior["settings"]
    extras = ["self-play"] * ("self_play" in settings)
    extras += [name for name in settings["reward_signals"] if name != "extrinsic"]
    method = " with ".join([settings["trainer_type"], *extras])
    yield "fitted", f"{method} for {settings['max_steps']:,} steps"


def _spread(figures: Mapping[str, float] | None) -> str:
    if not figures:
        return "unknown"
    return "{mean:.4g} (std {std:.3g}, {min:.4g} to {max:.4g})".format_map(figures)
