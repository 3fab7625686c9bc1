"""Implements the trainer's side of the API-4 protocol, for one player."""

from collections.abc import Iterable, Mapping

import numpy as np

from brainforge.config.errors import UserError
from brainforge.config.sections import parameters
from brainforge.config.settings import RunSettings
from brainforge.unity_envs.steps import Actions, Brain
from brainforge.unity_envs.wire.api4.reader import API_VERSION, AgentTracker, Api4AgentReader
from brainforge.unity_envs.wire.codec import ActionWriter
from brainforge.unity_envs.wire.connection import ParsedRequest, ProtocolError, unknown_protocol
from brainforge.unity_envs.wire.proto import api4_pb2 as wire
from brainforge.unity_envs.wire.protocol import STATUS_OK, sample_intervals

_FIRST_STEP = 3
"""The number of the first request after the handshake."""


class Api4Connection:
    """Tracks one player's protocol state. Each `read_request` is followed by one `reply`."""

    method = b"/communicator_objects.UnityToExternal/Exchange"

    def __init__(self, settings: RunSettings, seed: int) -> None:
        self._seed = seed
        # The game's one switch for speed: without it, it runs in real time in a large window.
        is_real_time = settings.engine_settings.time_scale == 1
        self._is_training = not (settings.checkpoint_settings.inference and is_real_time)
        self._parameters = ResetParameters([], seed)
        self._trackers: dict[str, AgentTracker] = {}
        self._writers: dict[Brain, ActionWriter] = {}
        self._requests = 0

    def set_parameters(self, samplers: Mapping[str, parameters.Sampler]) -> None:
        self._parameters.update(samplers)

    def read_request(self, request: bytes, id_offset: int) -> ParsedRequest:
        message = wire.Message.FromString(request)
        body = message.request
        if body.HasField("hello") != (self._requests == 0):
            raise ProtocolError
        if message.header.status != STATUS_OK:
            return ParsedRequest(closing=True)
        self._requests += 1
        if self._requests == 1:
            self._read_hello(body.hello)

        parsed, step = ParsedRequest(), body.step
        for name, tracker in self._trackers.items():
            if entries := step.agents[name].entries[:]:
                parsed.steps += tracker.read(entries, id_offset)
                parsed.vanished += [id_ + id_offset for id_ in tracker.pop_vanished()]
        if step.academy_done or self._is_time_for_parameters(parsed):
            parsed.steps = [steps for steps in parsed.steps if steps.done]
            parsed.wants_reset = True
        return parsed

    def _is_time_for_parameters(self, parsed: ParsedRequest) -> bool:
        """Return whether to reset for new parameters. Each agent first finishes one episode."""
        if not self._parameters.is_stale:
            return False
        if self._requests == _FIRST_STEP:  # Unity ignores any that come with the first reset.
            return True
        is_early = any(tracker.in_first_episode for tracker in self._trackers.values())
        return any(steps.done for steps in parsed.steps) and not is_early

    def reply(self, actions: Mapping[Brain, Actions], reset: bool) -> bytes:
        message = wire.Message()
        message.header.status = STATUS_OK
        if self._requests == 1:
            message.reply.hello.CopyFrom(wire.TrainerHello(seed=self._seed))
            return message.SerializeToString()
        rl_input = message.reply.rl_input
        rl_input.SetInParent()  # Without it Unity quits.
        if reset or self._requests < _FIRST_STEP:
            self._write_reset(rl_input)
        for brain, chosen in actions.items():
            if brain not in self._writers:
                self._writers[brain] = ActionWriter(brain.spec.action_spec, combined_only=True)
            rl_input.actions[brain.name] = self._writers[brain].write(chosen)
        return message.SerializeToString()

    def _write_reset(self, rl_input: wire.RLInput) -> None:
        rl_input.command, rl_input.is_training = wire.RLInput.RESET, self._is_training
        rl_input.parameters.SetInParent()
        if self._requests >= _FIRST_STEP:
            rl_input.parameters.values.update(self._parameters.draw())
        for tracker in self._trackers.values():
            tracker.clear()

    def _read_hello(self, hello: wire.PlayerHello) -> None:
        if hello.api_version != API_VERSION:
            raise unknown_protocol(hello.api_version)
        brains = [wire.Brain.FromString(brain) for brain in hello.brains]
        self._parameters = ResetParameters(hello.parameters.values, self._seed)
        external = [brain for brain in brains if brain.type == wire.Brain.EXTERNAL]
        self._trackers = {brain.name: AgentTracker(Api4AgentReader(brain)) for brain in external}
        if not self._trackers:
            raise UserError(
                f"None of the game's brains {[brain.name for brain in brains]} is External, so "
                "there is nothing to train. Set a Brain Type to External in Unity."
            )


class ResetParameters:
    """Draws one player's reset parameters, since an API-4 game has no samplers of its own."""

    def __init__(self, names: Iterable[str], player_seed: int) -> None:
        self.is_stale = False
        """Whether a draw would give the game new values."""
        self._names, self._player_seed = sorted(names), player_seed
        self._sources: dict[str, tuple[parameters.Sampler, np.random.Generator]] = {}

    def update(self, samplers: Mapping[str, parameters.Sampler]) -> None:
        for name, sampler in samplers.items():
            if name not in self._names:
                raise UserError(
                    f"environment_parameters has {name!r}, but the game's reset parameters are "
                    f"{', '.join(map(repr, self._names)) or 'none'}. Rename it, or take it out."
                )
            random = np.random.default_rng([sampler.seed % 2**32, self._player_seed])
            self._sources[name], self.is_stale = (sampler, random), True

    def draw(self) -> dict[str, float]:
        samplers = [sampler for sampler, _ in self._sources.values()]
        self.is_stale = not all(
            isinstance(sampler, parameters.ConstantSampler) for sampler in samplers
        )
        return {name: _draw(*source) for name, source in self._sources.items()}


def _draw(sampler: parameters.Sampler, random: np.random.Generator) -> float:
    match sampler:
        case parameters.ConstantSampler(value=value):
            return value
        case parameters.UniformSampler(min_value=low, max_value=high):
            return random.uniform(low, high)
        case parameters.GaussianSampler(mean=mean, st_dev=deviation):
            return random.normal(mean, deviation)
        case parameters.MultiRangeSampler(intervals=intervals):
            return sample_intervals(random, np.array(intervals), 1).item()
    raise TypeError(sampler)
