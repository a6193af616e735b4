"""Workers with no API beside them."""

import asyncio
import signal

from service.monitoring.logs import configure_logs
from service.processes import Commons
from service.services import start_services
from service.settings import Settings


async def run_workers(settings: Settings) -> bool:
    """Run jobs until a signal says to stop. Returns whether the workers ever became ready."""
    configure_logs()
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with start_services(settings, Commons.among(1)) as services:
        await stop.wait()
        return services.is_ready
