import asyncio
from unittest.mock import Mock, call

from service.connection import _PairingTransport


def test_writes_are_paired_and_none_is_left_behind():
    async def write():
        transport = _PairingTransport(real)
        transport.write(b"headers"), transport.write(b"body"), transport.write(b"event")
        await asyncio.sleep(0)
        assert real.writelines.call_args_list == [call((b"headers", b"body")), call((b"event", b""))]
        transport.write(b"last"), transport.close()
        assert real.mock_calls[-2:] == [call.writelines((b"last", b"")), call.close()]

    real = Mock(is_closing=lambda: False)
    asyncio.run(write())
