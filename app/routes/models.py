from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from app.catalog import Role
from app.services import Services, ServicesDep

router = APIRouter(prefix="/v1/models", tags=["models"])


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "cosmos-gateway"
    roles: list[Role]
    aliases: list[str]
    max_model_len: int | None
    loras: list[str]


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("")
async def list_models(services: ServicesDep) -> ModelList:
    return ModelList(data=[_describe(services, name) for name in services.catalog.names])


@router.get("/{model:path}")
async def get_model(model: str, services: ServicesDep) -> Model:
    return _describe(services, services.catalog.find(model)[0].name)


def _describe(services: Services, name: str) -> Model:
    roles = [model.role for model in services.catalog.find(name)]
    engine = services.fleet.reasoners[name].engine if "reasoner" in roles else None
    return Model(
        id=name,
        created=services.catalog.created,
        roles=roles,
        aliases=services.catalog.aliases_of(name),
        max_model_len=engine.abilities.max_model_len if engine else None,
        loras=list(services.generators[name].spec.loras) if "generator" in roles else [],
    )
