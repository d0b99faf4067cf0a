"""Stored responses: the turns that a follow-up goes on from, and the media that they were asked about."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from app.access.caller import caller
from app.core.errors import ApiError, naming_losses
from app.responses.output import item_id
from app.schemas.responses import LOCATIONS, GivenItem, Item, ItemReference
from engines.base.errors import BadMedia, InvalidInput
from engines.media.source import Source
from engines.reasoner.interface import Json
from storage.blobs import BlobStore
from storage.responses import ID_PREFIX, ResponseStore, Turn

ITEMS = TypeAdapter(list[Item])
GONE = "It may have been deleted, have expired, or have been made with store=false."


@dataclass
class History:
    responses: ResponseStore
    blobs: BlobStore
    keep_seconds: float

    async def get(self, response_id: str) -> Turn:
        if turn := (await self._own(response_id)).get(response_id):
            return turn
        raise ApiError(404, "response_not_found", f"There is no response '{response_id[:100]}'. {GONE}", "response_id")

    async def delete(self, turn: Turn) -> None:
        await asyncio.to_thread(self.responses.delete, turn.id)
        await self.blobs.discard(turn.id)

    async def input_items(self, turn: Turn) -> list[Json]:
        """With the earlier turns that are still there."""
        earlier = await self._own(*turn.earlier_ids)
        return [*_items_of([earlier[found] for found in turn.earlier_ids if found in earlier]), *turn.input]

    async def up_to(self, response_id: str | None) -> tuple[dict[str, Turn], list[Item]]:
        """A conversation's turns by id, oldest first, and all that was said in them."""
        if response_id is None:
            return {}, []
        turns = await self._own(response_id)
        ids = [*turns[response_id].earlier_ids, response_id] if turns else [response_id]
        turns |= await self._own(*ids[:-1])
        if missing := [wanted for wanted in ids if wanted not in turns]:
            which = "there is no response" if missing == [response_id] else "it follows a response that is gone,"
            reason = f"{which} '{missing[-1][:100]}'. {GONE} Send the whole conversation as input."
            raise InvalidInput("previous_response_id", reason, "previous_response_not_found")
        in_order = {found: turns[found] for found in ids}
        return in_order, ITEMS.validate_python(_items_of(list(in_order.values())))

    async def looked_up(self, given: list[GivenItem]) -> list[Item]:
        """With the stored item in the place of each reference."""
        references = {item.id for item in given if isinstance(item, ItemReference)}
        turns = await self._own(*{ID_PREFIX + found.split("_")[1] for found in references if "_" in found})
        stored = {item["id"]: item for item in _items_of(list(turns.values()))}
        for index, item in enumerate(given):
            if isinstance(item, ItemReference) and item.id not in stored:
                raise InvalidInput(f"input[{index}].id", f"no stored response has this item. {GONE}")
        return [ITEMS.validate_python([stored[it.id]])[0] if isinstance(it, ItemReference) else it for it in given]

    async def find(self, loaded: Mapping[str, Turn], location: str) -> Path | None:
        """A turn's media, by the key that stands in its input. A turn that is `loaded` needs no query."""
        if not location.startswith(ID_PREFIX):
            return None
        try:
            response_id = location.partition("/")[0]
            turn = loaded.get(response_id) or await self.get(response_id)
            if location not in turn.media_sizes:
                raise BadMedia("that response has no such media.")
            with naming_losses():
                return await self.blobs.path(location, turn.media_sizes[location])
        except ApiError as error:
            raise BadMedia(str(error)) from error

    async def put_media(self, response_id: str, media: Mapping[str, Source]) -> dict[str, tuple[str, int]]:
        """Each location's key and size."""
        keys = {location: f"{response_id}/{number}" for number, location in enumerate(media)}
        return {location: (key, await self.blobs.put(key, media[location])) for location, key in keys.items()}

    async def add(
        self, response: Json, earlier_ids: list[str], items: list[Item], media: Mapping[str, tuple[str, int]]
    ) -> None:
        keys = {location: key for location, (key, _) in media.items()}
        stored = [_as_stored(item, response["id"], number, keys) for number, item in enumerate(items)]
        turn = Turn(response["id"], caller.get().owner, earlier_ids, stored, dict(media.values()), response)
        await asyncio.to_thread(self.responses.add, turn, self.keep_seconds)

    async def _own(self, *ids: str) -> dict[str, Turn]:
        turns = await asyncio.to_thread(self.responses.get, *ids) if ids else {}
        return {turn.id: turn for turn in turns.values() if caller.get().may_use(turn.id, turn.owner)}


def _items_of(turns: list[Turn]) -> list[Json]:
    return [item for turn in turns for item in (*turn.input, *turn.body["output"])]


def _as_stored(item: Item, response_id: str, number: int, keys: Mapping[str, str]) -> Json:
    """Under an id of ours, since a client's need not be unique."""
    stored = item.model_dump(exclude_none=True)
    stored |= {"id": item_id(item.type, response_id, f"in{number}"), "status": "completed"}
    parts = stored.get("content") or stored.get("output")
    for part in parts if isinstance(parts, list) else ():
        if item.type != "reasoning" and "text" in part:
            is_answer = stored.get("role") == "assistant"
            part |= {"type": "output_text", "annotations": []} if is_answer else {"type": "input_text"}
        elif part["type"] == "input_image":
            part.setdefault("detail", "auto")
        for name in part.keys() & LOCATIONS:
            given = part[name]
            part[name] = [keys.get(url, url) for url in given] if isinstance(given, list) else keys.get(given, given)
    return stored
