"""The trainer's half of the conversation with one API-4 player."""

from collections.abc import Mapping

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings, Sampler
from brainforge.unity_envs.steps import Actions, Brain
from brainforge.unity_envs.wire.api4.agent_tracker import Roster
from brainforge.unity_envs.wire.api4.parameters import ResetParameters
from brainforge.unity_envs.wire.api4.reader import API_VERSION, EntryReader
from brainforge.unity_envs.wire.codec import ActionWriter
from brainforge.unity_envs.wire.connection import Heard, ProtocolError, unknown_protocol
from brainforge.unity_envs.wire.proto import api4_pb2 as wire
from brainforge.unity_envs.wire.protocol import GO_ON

_FIRST_STEP = 3
"""The number of the first request after the handshake."""


class Api4Connection:
    """Each `hear` is followed by one `reply`."""

    method = b"/communicator_objects.UnityToExternal/Exchange"

    def __init__(self, settings: RunSettings, seed: int) -> None:
        self._seed = seed
        # The game's one switch for speed: without it, it runs in real time in a large window.
        self._is_training = not (
            settings.checkpoint_settings.inference and settings.engine_settings.time_scale == 1
        )
        self._parameters = ResetParameters([], seed)
        self._rosters: dict[str, Roster] = {}
        self._writers: dict[Brain, ActionWriter] = {}
        self._requests = 0

    def set_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        self._parameters.update(samplers)

    def hear(self, request: bytes, id_offset: int) -> Heard:
        message = wire.Message.FromString(request)
        body = message.request
        if body.HasField("hello") != (self._requests == 0):
            raise ProtocolError
        if message.header.status != GO_ON:
            return Heard(closing=True)
        self._requests += 1
        if self._requests == 1:
            self._hear_hello(body.hello)

        heard, step = Heard(), body.step
        for name, roster in self._rosters.items():
            if entries := step.agents[name].entries[:]:
                heard.steps += roster.read(entries, id_offset)
                heard.vanished += [id_ + id_offset for id_ in roster.sweep()]
        if step.academy_done or self._is_time_for_parameters(heard):
            heard.steps = [steps for steps in heard.steps if steps.done]
            heard.wants_reset = True
        return heard

    def _is_time_for_parameters(self, heard: Heard) -> bool:
        """They travel with a reset, which cuts episodes, so each agent first gets a whole one."""
        if not self._parameters.is_stale:
            return False
        if self._requests == _FIRST_STEP:  # Unity ignores any that come with the first reset.
            return True
        return any(steps.done for steps in heard.steps) and not any(
            roster.in_first_episode for roster in self._rosters.values()
        )

    def reply(self, actions: Mapping[Brain, Actions], reset: bool) -> bytes:
        message = wire.Message()
        message.header.status = GO_ON
        if self._requests == 1:
            message.reply.hello.CopyFrom(wire.TrainerHello(seed=self._seed))
            return message.SerializeToString()
        orders = message.reply.orders
        orders.SetInParent()  # Without it Unity quits.
        if reset or self._requests < _FIRST_STEP:
            self._order_reset(orders)
        for brain, chosen in actions.items():
            if brain not in self._writers:
                self._writers[brain] = ActionWriter(brain.spec.action_spec, combined_only=True)
            orders.actions[brain.name] = self._writers[brain].write(chosen)
        return message.SerializeToString()

    def _order_reset(self, orders: wire.Orders) -> None:
        orders.command, orders.is_training = wire.Orders.RESET, self._is_training
        orders.parameters.SetInParent()
        if self._requests >= _FIRST_STEP:
            orders.parameters.values.update(self._parameters.draw())
        for roster in self._rosters.values():
            roster.clear()

    def _hear_hello(self, hello: wire.PlayerHello) -> None:
        if hello.api_version != API_VERSION:
            raise unknown_protocol(hello.api_version)
        brains = [wire.Brain.FromString(brain) for brain in hello.brains]
        self._parameters = ResetParameters(hello.parameters.values, self._seed)
        self._rosters = {
            brain.name: Roster(EntryReader(brain))
            for brain in brains
            if brain.type == wire.Brain.EXTERNAL
        }
        if not self._rosters:
            raise UserError(
                f"None of the game's brains {[brain.name for brain in brains]} is External, so "
                "there is nothing to train. Set a Brain Type to External in Unity."
            )
