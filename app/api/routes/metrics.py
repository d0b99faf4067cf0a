import asyncio

from fastapi import APIRouter, Response

from app.api.services import ServicesDep

router = APIRouter(tags=["health"])


@router.get("/metrics", responses={200: {"content": {"text/plain": {}}}})
async def metrics(services: ServicesDep) -> Response:
    """In Prometheus's text format."""
    return Response(await asyncio.to_thread(services.metrics.text), media_type="text/plain; version=0.0.4")
