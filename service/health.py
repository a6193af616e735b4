"""Liveness and readiness, as the Open Inference Protocol has them."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from service.routing import ServicesDep

router = APIRouter(prefix="/v2/health", tags=["Health"])


class Liveness(BaseModel):
    live: bool


class Readiness(BaseModel):
    ready: bool


@router.get("/live")
async def check_live() -> Liveness:
    """Answers as soon as the server listens."""
    return Liveness(live=True)


@router.get("/ready", responses={503: {"model": Readiness, "description": "Still starting."}})
async def check_ready(services: ServicesDep, response: Response) -> Readiness:
    """200 once no prediction and no job will wait for compilation."""
    response.status_code = 200 if services.is_ready else 503
    return Readiness(ready=services.is_ready)
