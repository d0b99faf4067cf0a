"""All that a request needs of the plan: the served models, the names that they answer to, and their limits."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from app.config.settings import GeneratorEntry, SettingsError
from app.core.errors import ApiError
from engines.generator.interface import GeneratorSpec, RenderBudget
from engines.generator.profile import Profile

Role = Literal["reasoner", "generator"]
ROUTES: dict[Role, str] = {"reasoner": "/v1/chat/completions", "generator": "/v1/videos and /v1/images"}
OPENAI_GENERATORS = ("sora-", "gpt-image-", "chatgpt-image-", "dall-e-")


@dataclass(frozen=True)
class ServedModel:
    """One name can be served in both roles: a Cosmos3 checkpoint holds a reasoner too."""

    name: str
    role: Role


@dataclass(frozen=True)
class ServedGenerator:
    name: str
    spec: GeneratorSpec
    profile: Profile
    budget: RenderBudget | None
    """Set where the memory plan, and not the operator, limits a render."""
    entry: GeneratorEntry


class Catalog:
    def __init__(self, models: Sequence[ServedModel], aliases: Mapping[str, str]) -> None:
        # Reasoner clients take the first model that is listed.
        self.models = sorted(models, key=lambda model: model.role != "reasoner")
        for model, count in Counter(models).items():
            if count > 1:
                raise SettingsError(f"Two {model.role}s are served as {model.name}. Give each its own `name`.")
        self.created = int(time.time())
        self._by_name = {name: [model for model in self.models if model.name == name] for name in self.names}
        if generators := self.names_of("generator"):
            self._by_name.setdefault("cosmos3", [ServedModel(generators[0], "generator")])
        for alias, target in aliases.items():
            if alias in self.names:
                raise SettingsError(f"The alias {alias} is already a served model's name. Choose another.")
            found = [model for model in self.models if target in (model.name, model.role)]
            if not found:
                raise SettingsError(
                    f"The alias {alias} points to {target}, which is not served. Point it to one of: "
                    f"{', '.join([*self.names, *(model.role for model in self.models)]) or 'none'}."
                )
            self._by_name[alias] = [model for model in found if model.name == found[0].name]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(model.name for model in self.models))

    def withdraw(self, model: ServedModel) -> None:
        """With its aliases."""
        self.models.remove(model)
        remaining = {name: [other for other in models if other != model] for name, models in self._by_name.items()}
        self._by_name = {name: models for name, models in remaining.items() if models}

    def names_of(self, role: Role) -> list[str]:
        return [model.name for model in self.models if model.role == role]

    def aliases_of(self, name: str) -> list[str]:
        return [alias for alias, models in self._by_name.items() if alias != name == models[0].name]

    def find(self, name: str) -> list[ServedModel]:
        if not (found := self._matching(name)):
            served = ", ".join(self._by_name) or "none"
            message = f"model: '{name[:200]}' is not served. Leave it out, or use one of: {served}."
            raise ApiError(404, "model_not_found", message, "model")
        return found

    def resolve(self, name: str | None, role: Role) -> str:
        """The served name for a request that needs a model in this role."""
        if not (served := self.names_of(role)):
            message = f"model: this server has no {role}. Start it with --{role} MODEL."
            raise ApiError(404, "model_not_found", message, "model")
        if not name or (role == "generator" and self.stands_in_for(name)):
            return served[0]
        # All that one name stands for have one served name.
        first = self.find(name)[0]
        if any(model.role == role for model in self.find(name)):
            return first.name
        message = f"model: '{name}' is a {first.role}, for {ROUTES[first.role]}. Leave it out, or use {served[0]}."
        raise ApiError(400, "wrong_model_type", message, "model")

    def stands_in_for(self, name: str | None) -> bool:
        """So that a client of OpenAI's video and image API needs only another base URL."""
        return name is not None and name.lower().startswith(OPENAI_GENERATORS) and not self._matching(name)

    def _matching(self, name: str) -> list[ServedModel]:
        """As it is written, or else in any letter case, or else as NIM names one role of a checkpoint."""
        if name in self._by_name:
            return self._by_name[name]
        # Some NIM containers list their model with its publisher twice.
        folded = name.casefold().replace("nvidia/nvidia/", "nvidia/")
        checkpoint, _, role = folded.rpartition("-")
        return self._in_any_case(folded) or [model for model in self._in_any_case(checkpoint) if model.role == role]

    def _in_any_case(self, folded: str) -> list[ServedModel]:
        found = [models for name, models in self._by_name.items() if name.casefold() == folded]
        return found[0] if len({models[0].name for models in found}) == 1 else []
