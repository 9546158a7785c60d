"""The worker builds and reads FunctionRpc's messages through classes that its caller brings. These are ours."""

from enum import IntEnum
from types import SimpleNamespace as Message


class TypedData:
    """One field, whose name is the type."""

    def __init__(self, **field):
        ((self._type, self.value),) = field.items()
        setattr(self, self._type, self.value)

    def WhichOneof(self, _group):
        return self._type


class StatusResult(Message):
    Failure, Success = 0, 1


class BindingInfo(Message):
    DataType = IntEnum("DataType", "undefined string binary stream", start=0)
    undefined, string, binary, stream = DataType
    out, inout = 1, 2


setattr(BindingInfo, "in", 0)

_PLAIN = (
    "FunctionMetadataResponse",
    "InvocationResponse",
    "RpcException",
    "RpcFunctionMetadata",
    "RpcHttp",
    "WorkerInitResponse",
    "WorkerMetadata",
)
PROTOS = Message(
    TypedData=TypedData, StatusResult=StatusResult, BindingInfo=BindingInfo, **dict.fromkeys(_PLAIN, Message)
)


def streaming_message(**content):
    return Message(request=Message(**content), properties={"protos": PROTOS, "host": "127.0.0.1"})
