from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Message(_message.Message):
    __slots__ = ("header", "request", "reply")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    header: Header
    request: Request
    reply: Reply
    def __init__(self, header: _Optional[_Union[Header, _Mapping]] = ..., request: _Optional[_Union[Request, _Mapping]] = ..., reply: _Optional[_Union[Reply, _Mapping]] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: int
    def __init__(self, status: _Optional[int] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("step", "hello")
    STEP_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    step: Step
    hello: PlayerHello
    def __init__(self, step: _Optional[_Union[Step, _Mapping]] = ..., hello: _Optional[_Union[PlayerHello, _Mapping]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("rl_input", "hello")
    RL_INPUT_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    rl_input: RLInput
    hello: TrainerHello
    def __init__(self, rl_input: _Optional[_Union[RLInput, _Mapping]] = ..., hello: _Optional[_Union[TrainerHello, _Mapping]] = ...) -> None: ...

class PlayerHello(_message.Message):
    __slots__ = ("api_version", "brains", "parameters")
    API_VERSION_FIELD_NUMBER: _ClassVar[int]
    BRAINS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    api_version: str
    brains: _containers.RepeatedScalarFieldContainer[bytes]
    parameters: Parameters
    def __init__(self, api_version: _Optional[str] = ..., brains: _Optional[_Iterable[bytes]] = ..., parameters: _Optional[_Union[Parameters, _Mapping]] = ...) -> None: ...

class TrainerHello(_message.Message):
    __slots__ = ("seed",)
    SEED_FIELD_NUMBER: _ClassVar[int]
    seed: int
    def __init__(self, seed: _Optional[int] = ...) -> None: ...

class Parameters(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, float]
    def __init__(self, values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Brain(_message.Message):
    __slots__ = ("vector_size", "stacked_vectors", "action_size", "cameras", "action_is_continuous", "vector_is_continuous", "name", "type")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PLAYER: _ClassVar[Brain.Type]
        HEURISTIC: _ClassVar[Brain.Type]
        EXTERNAL: _ClassVar[Brain.Type]
        INTERNAL: _ClassVar[Brain.Type]
    PLAYER: Brain.Type
    HEURISTIC: Brain.Type
    EXTERNAL: Brain.Type
    INTERNAL: Brain.Type
    VECTOR_SIZE_FIELD_NUMBER: _ClassVar[int]
    STACKED_VECTORS_FIELD_NUMBER: _ClassVar[int]
    ACTION_SIZE_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    ACTION_IS_CONTINUOUS_FIELD_NUMBER: _ClassVar[int]
    VECTOR_IS_CONTINUOUS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    vector_size: int
    stacked_vectors: int
    action_size: int
    cameras: _containers.RepeatedCompositeFieldContainer[Camera]
    action_is_continuous: bool
    vector_is_continuous: bool
    name: str
    type: Brain.Type
    def __init__(self, vector_size: _Optional[int] = ..., stacked_vectors: _Optional[int] = ..., action_size: _Optional[int] = ..., cameras: _Optional[_Iterable[_Union[Camera, _Mapping]]] = ..., action_is_continuous: _Optional[bool] = ..., vector_is_continuous: _Optional[bool] = ..., name: _Optional[str] = ..., type: _Optional[_Union[Brain.Type, str]] = ...) -> None: ...

class Camera(_message.Message):
    __slots__ = ("width", "height", "grey")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    GREY_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    grey: bool
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., grey: _Optional[bool] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("academy_done", "agents")
    class AgentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Agents
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Agents, _Mapping]] = ...) -> None: ...
    ACADEMY_DONE_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    academy_done: bool
    agents: _containers.MessageMap[str, Agents]
    def __init__(self, academy_done: _Optional[bool] = ..., agents: _Optional[_Mapping[str, Agents]] = ...) -> None: ...

class Agents(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Agent]
    def __init__(self, entries: _Optional[_Iterable[_Union[Agent, _Mapping]]] = ...) -> None: ...

class Agent(_message.Message):
    __slots__ = ("vector", "pictures", "reward", "done", "interrupted", "id")
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    PICTURES_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    vector: bytes
    pictures: _containers.RepeatedScalarFieldContainer[bytes]
    reward: float
    done: bool
    interrupted: bool
    id: int
    def __init__(self, vector: _Optional[bytes] = ..., pictures: _Optional[_Iterable[bytes]] = ..., reward: _Optional[float] = ..., done: _Optional[bool] = ..., interrupted: _Optional[bool] = ..., id: _Optional[int] = ...) -> None: ...

class RLInput(_message.Message):
    __slots__ = ("actions", "parameters", "is_training", "command")
    class Command(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STEP: _ClassVar[RLInput.Command]
        RESET: _ClassVar[RLInput.Command]
    STEP: RLInput.Command
    RESET: RLInput.Command
    class ActionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    IS_TRAINING_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.ScalarMap[str, bytes]
    parameters: Parameters
    is_training: bool
    command: RLInput.Command
    def __init__(self, actions: _Optional[_Mapping[str, bytes]] = ..., parameters: _Optional[_Union[Parameters, _Mapping]] = ..., is_training: _Optional[bool] = ..., command: _Optional[_Union[RLInput.Command, str]] = ...) -> None: ...
