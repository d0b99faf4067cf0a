"""Plans a conversation's media together, off the event loop, and then decodes it."""

import asyncio
from dataclasses import dataclass
from functools import partial

from app.chat.attachments import Attachment
from app.chat.frame_cache import FrameCache
from app.media.reader import MediaReader, media_errors_for
from engines.base.errors import InvalidInput
from engines.reasoner.family import Family
from engines.reasoner.fitting.fitter import Answer, EngineLimits, Fitter, Plan, require_fit, share_context
from engines.reasoner.fitting.parts import Fitted, decode
from engines.reasoner.interface import Reasoner

# So that a decoding thread cannot outlast an event loop that has stopped.
METER_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class _BlockingMeter:
    reasoner: Reasoner
    loop: asyncio.AbstractEventLoop

    def text_tokens(self, text: str) -> int:
        return self.reasoner.text_tokens(text)

    def image_tokens(self, size: tuple[int, int]) -> int:
        trial = asyncio.run_coroutine_threadsafe(self.reasoner.image_tokens(size), self.loop)
        return trial.result(METER_TIMEOUT_SECONDS)


@dataclass
class ContextFitting:
    reasoner: Reasoner
    family: Family
    reader: MediaReader
    cache: FrameCache

    async def fit(
        self, attachments: list[Attachment], text_tokens: int, answer: Answer, *, overlay: bool
    ) -> list[Fitted]:
        context = self.reasoner.abilities.max_model_len
        if not attachments:
            require_fit(context, text_tokens, 0, answer.min_tokens)
            return []
        meter = _BlockingMeter(self.reasoner, asyncio.get_running_loop())
        limits = self._limits(attachments)
        fitters = []
        for item in attachments:
            with media_errors_for(item.param):
                fitter = partial(Fitter, item.media, item.selection, self.family, meter, limits, overlay)
                fitters.append(await self.reader.run(fitter))
        self._require_positions(fitters)
        plans = await self.reader.run(partial(share_context, context, text_tokens, fitters, answer))
        fitted = []
        for item, item_fitter, plan in zip(attachments, fitters, plans, strict=True):
            with media_errors_for(item.param):
                fitted.append(await self._decoded(item, item_fitter, plan))
        return fitted

    async def _decoded(self, item: Attachment, fitter: Fitter, plan: Plan) -> Fitted:
        decoding = partial(self.reader.run, partial(decode, fitter, plan))
        if item.identity is None:
            return await decoding()
        choices = item.media.kind, fitter.family, fitter.selection, fitter.strip, plan.size, plan.reduced
        return await self.cache.fitted((item.identity, repr(choices), plan.pick.positions.tobytes()), decoding)

    def _limits(self, attachments: list[Attachment]) -> EngineLimits:
        abilities = self.reasoner.abilities
        if self.family.takes_video:
            return EngineLimits(encoder_tokens=abilities.encoder_tokens)
        videos = sum(item.media.kind == "video" for item in attachments)
        return EngineLimits(frames=max(1, (abilities.max_items["image"] - len(attachments) + videos) // max(1, videos)))

    def _require_positions(self, fitters: list[Fitter]) -> None:
        seconds = sum(fitter.timeline.end - fitter.timeline.start for fitter in fitters)
        if self.family.longest_seconds and seconds > self.family.longest_seconds:
            raise InvalidInput(
                "messages",
                f"its videos last {seconds:,.0f} s, and this model can tell {self.family.longest_seconds:,.0f} s "
                "apart. Ask about windows with start and end.",
            )
