"""One turn at a job's render: from its inputs or its saved state, to its stored files or its next pause."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn, TypeVar

from app.core.errors import INTERNAL_FAILURE
from app.core.outages import logging_errors, retry_in_thread, retry_outages, suppress_outages
from app.core.tasks import in_background, run_guarded, uninterrupted
from app.jobs.executor import announce_end
from app.jobs.forecast import FRONT_JOBS, step_share
from app.jobs.inputs import load_inputs
from app.link.messages import Load, Progress, Wake
from app.link.transport import Link
from app.worker.calls import Turns
from app.worker.outputs import output_key, store_output
from app.worker.preemption import to_pause
from app.worker.previews import Previewer
from app.worker.states import SavedState, Unusable
from app.worker.tracking import Tracker
from engines.base.errors import EngineLost, RenderFailed
from engines.generator.channel import Channel, Event, channel_folder
from engines.generator.interface import Generator, Inputs, Rendered, RenderedVideo, approximations
from engines.generator.request import GenerationRequest
from storage.attempts import MAX_CRASHES, Attempt, JobGone
from storage.faults import SUSPECTS
from storage.jobs import queue_of
from storage.records import PRIORITIES, Job, Output
from storage.stores import Stores

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
REPORT_SECONDS = 0.1


class Paused(Exception):
    """The model has stopped, and has sent its last state."""


class Render:
    def __init__(
        self, job: Job, attempt: Attempt, generator: Generator, spec: Load, stores: Stores, link: Link, turns: Turns
    ) -> None:
        self.job, self._attempt, self._generator, self._spec = job, attempt, generator, spec
        self._stores, self._link, self._turns = stores, link, turns
        self._request = request = GenerationRequest.model_validate(job.request)
        self._tracker = Tracker(job, request, spec.generator)
        guard = generator.guard if spec.generator.runs_guardrails(request.extra_params.guardrails) else None
        self._previewer = Previewer(job, request, self._tracker, stores.blobs, guard)
        self._has_event, self._has_hint = asyncio.Event(), asyncio.Event()
        self._stops: asyncio.Queue[str] = asyncio.Queue()
        self._uploads: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._last_state: Event | None = None
        self._reporting = asyncio.Lock()
        self._rendering_since: float | None = None
        self._is_leaving = False

    @property
    def silent_seconds(self) -> float:
        """For how long the engine has had the job and said nothing."""
        since = self._rendering_since
        return 0 if since is None else time.time() - max(since, self._tracker.last_event_at)

    @property
    def may_yield(self) -> bool:
        return self.job.urgency < len(PRIORITIES) - 1

    def look_up(self) -> None:
        """Its record or its queue may have changed."""
        self._has_hint.set()
        self._has_event.set()

    def leave(self) -> None:
        """The worker is stopping. Images go on, since whoever waits for them could not fetch them later."""
        self._is_leaving = self.job.kind == "video"
        self.look_up()

    async def run(self, free_the_engine: Callable[[], Awaitable[None]]) -> None:
        """To the job's end or its pause. Raises JobGone or EngineLost."""
        try:
            outputs = await self._produce(free_the_engine)
        except Paused:
            return await self._hand_back()
        except (JobGone, EngineLost):
            raise
        except Exception as error:
            logger.exception("%s failed", self.job.id)
            known = isinstance(error, RenderFailed) and {"error_code": error.code, "error_message": str(error)}
            return await self.finish([], **known or INTERNAL_FAILURE)
        await self.finish(outputs)
        await self._record_pace()
        logger.info("Completed %s", self.job.id)

    async def _hand_back(self) -> None:
        tracker = self._tracker
        tracker.enter("paused")
        if (unsaved := tracker.steps_done - tracker.saved_steps) > 0:
            tracker.lose_steps(f"{unsaved} steps are taken again, because the state could not be saved at a pause.")
        await retry_in_thread(self._attempt.pause_render, had_its_share=tracker.had_its_share, **tracker.progress)
        logger.info("Paused %s after %d steps", self.job.id, tracker.saved_steps)
        self._link.send(Wake(queue=queue_of(self.job)))

    async def finish(self, outputs: list[Output], **error: str) -> None:
        self._tracker.enter("failed" if error else "completed")
        announce_end(self._link, await retry_in_thread(self._attempt.finish, outputs, **self._tracker.progress | error))

    async def clear_up(self) -> None:
        """Removes what this and earlier attempts have stored, and the record does not name."""
        if (job := await asyncio.to_thread(self._stores.jobs.get, self.job.id)) is None:
            return await self._stores.blobs.delete_all(self.job.id)
        if not job.finished:  # Its next holder may be storing its own.
            return
        attempts, indexes = range(1, self._attempt.number + 1), range(self._request.n)
        written = {output_key(job, number, index) for number in attempts for index in indexes}
        for key in written - {output.key for output in job.outputs}:
            await self._stores.blobs.delete(key)
        if self._last_state or self._previewer.was_asked or job.previews_asked or self._attempt.number > 1:
            await self._stores.drop_working_files(job)

    async def _produce(self, free_the_engine: Callable[[], Awaitable[None]]) -> list[Output]:
        request, tracker, outputs = self._request, self._tracker, list(self.job.outputs)
        self._admit()
        inputs = await self._retry_outages(partial(load_inputs, self._stores.blobs, self.job.inputs_id, request))
        with ExitStack() as held:
            folder = await self._retry_outages(partial(self._make_folder, held))
            channel = Channel(folder, self._spec.checkpoint_seconds, owner=self.job.owner)
            async with in_background(self._keep_uploading()):
                for index in range(len(outputs), request.n):
                    partials = request.preview_steps[tracker.result.get("partial_images", 0) :] if index == 0 else ()
                    rendered = await self._render(
                        request.seeds[index], inputs, replace(channel, preview_steps=partials)
                    )
                    if rendered is None or index == request.n - 1:
                        await free_the_engine()
                    if isinstance(rendered, RenderedVideo):  # An image is encoded in a moment.
                        await self._report()
                    await self._uploads.join()
                    if rendered is None:
                        raise Paused
                    key = output_key(self.job, self._attempt.number, index)
                    store = partial(store_output, self._stores, self.job, request, rendered, key, tracker)
                    outputs.append(await self._retry_outages(store))
                    if index < request.n - 1:
                        tracker.outputs_done += 1
                        tracker.saved_steps = tracker.steps_before
                        await retry_in_thread(self._attempt.write, outputs=list(map(vars, outputs)), **tracker.progress)
        return outputs

    async def _make_folder(self, held: ExitStack) -> str:
        return held.enter_context(channel_folder(self._stores.locations.scratch))

    async def _render(self, seed: int, inputs: Inputs, channel: Channel) -> Rendered | None:
        """None if it has paused."""
        state = SavedState(
            self._stores.blobs, self.job.state_key, self._generator, self._spec.generator, self._request, seed
        )
        channel.earlier_state.unlink(missing_ok=True)
        if self._tracker.saved_steps > self._tracker.steps_before:
            await self._resume(state, channel)
        with channel.receiving(partial(self._note, state, channel)):
            rendered = await run_guarded(self._follow(channel), self._take_turns(seed, inputs, channel))
        if rendered is not None:
            self._tracker.end_render()
        return rendered

    async def _take_turns(self, seed: int, inputs: Inputs, channel: Channel) -> Rendered | None:
        """With robots' calls, which touch neither the job's record nor its saved state."""
        turns = self._turns

        def ask_to_yield() -> None:
            channel.ask("yield", turns.should_yield(self.job.urgency))

        turns.on_change = ask_to_yield
        try:
            while True:
                async with turns.engine:
                    ask_to_yield()
                    self._rendering_since = time.time()
                    rendering = self._generator.render(self._request, seed, inputs, channel)
                    outcome: Rendered | str = await run_guarded(self._stops.get(), rendering)
                    self._rendering_since = None
                if not isinstance(outcome, str):
                    return outcome
                if outcome == "paused":
                    return None
                channel = replace(channel, has_yielded=True)
                self._tracker.note_break()
        finally:
            self._rendering_since = turns.on_change = None

    async def _resume(self, state: SavedState, channel: Channel) -> None:
        tracker = self._tracker
        try:
            steps = tracker.steps_before + await self._retry_outages(partial(state.get, channel.earlier_state))
        except Unusable as error:
            tracker.lose_steps(f"the render started again, because its saved state {error}.")
            return tracker.start_again()
        tracker.result["resumed_from_step"] = tracker.steps_done = tracker.saved_steps = steps
        tracker.note_break()

    def _note(self, state: SavedState, channel: Channel, event: Event) -> None:
        if event.kind == "state":
            self._last_state = event
            self._uploads.put_nowait(partial(self._save, state, channel, event))
        elif event.kind == "preview":
            self._uploads.put_nowait(partial(self._previewer.store, event, self._tracker.last_event_at, channel))
        elif event.kind in ("paused", "yielded"):
            self._stops.put_nowait(event.kind)
        self._tracker.note(event)
        self._has_event.set()

    async def _save(self, state: SavedState, channel: Channel, event: Event) -> None:
        """Waits out an outage, until there is a newer state."""

        async def put_if_latest() -> None:
            if event is self._last_state:
                await uninterrupted(state.put(channel.file(event.text), int(event.count)))
                self._tracker.saved_steps = self._tracker.steps_before + int(event.count)

        await self._retry_outages(put_if_latest)
        channel.file(event.text).unlink()

    async def _keep_uploading(self) -> NoReturn:
        while True:
            upload = await self._uploads.get()
            # Whoever writes the record next learns that the job is gone.
            with logging_errors("A state or a preview could not be stored"), suppress(JobGone):
                await upload()
                await self._report()
            self._uploads.task_done()

    async def _record_pace(self) -> None:
        if (step_seconds := self._tracker.step_seconds) is not None:
            pace = self.job.model, self.job.step_work, step_seconds, self._tracker.other_seconds
            with suppress_outages():
                await asyncio.to_thread(self._stores.schedule.record_pace, *pace)

    def _admit(self) -> None:
        """The worker may have other settings than the server that took the job."""
        request, spec = self._request, self._spec.generator
        if self.job.attempts > MAX_CRASHES:
            cause = f"The worker died {MAX_CRASHES} times on this job, perhaps for lack of memory."
            raise RenderFailed("worker_crashed", f"{cause} Lower size or num_frames.")
        if request.lora and request.lora.name not in spec.loras:
            raise RenderFailed("lora_not_found", f"The worker does not have the LoRA {request.lora.name}.")
        earlier = self.job.result.get("approximations", []) if self.job.outputs else []
        self._tracker.result["revision"] = self._generator.revision
        self._tracker.result["approximations"] = list(dict.fromkeys([*earlier, *approximations(spec, request)]))
        self._tracker.expect_guardrails()

    async def _retry_outages(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Waits out an outage, for as long as the job is ours. A render is too dear to throw away."""

        async def once() -> Result:
            try:
                return await work()
            except SUSPECTS:
                await self._report()
                raise

        return await retry_outages(once)

    async def _report(self) -> Job | None:
        """The record as it now is, unless the database is away. Raises JobGone."""
        with suppress_outages():
            async with self._reporting:
                # A thread that was left to write on its own could land after a later write.
                job = await uninterrupted(asyncio.to_thread(self._attempt.write, **self._tracker.progress))
            self._link.send(Progress(job_id=self.job.id))
            return job
        return None

    async def _follow(self, channel: Channel) -> NoReturn:
        """Records the engine's progress, tells it what is wanted, and raises as soon as the render should stop."""
        tracker, reported = self._tracker, None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REPORT_SECONDS):
                    await self._has_hint.wait()
            if reported:
                await self._has_event.wait()
            self._has_event.clear()
            self._has_hint.clear()
            tracker.enforce_guardrails()
            # While it decodes, the model can no longer pause, and only saves its state.
            if self._is_leaving and (tracker.stage == "decoding" or not tracker.is_nearly_done):
                channel.ask("pause")
            with suppress_outages():
                if "step_share" not in tracker.result:
                    paces = await asyncio.to_thread(self._stores.schedule.paces, self.job.model)
                    tracker.weigh_steps(step_share(self.job, paces))
                if reported == (reported := tracker.progress):
                    job: Job | None = await asyncio.to_thread(self._attempt.read)
                else:
                    await self._record_pace()
                    job = await self._report()
                if job and job.finished:
                    raise JobGone
                if job and self._previewer.consider(job.previews_asked, channel):
                    self.look_up()
                if self.may_yield and not self._is_leaving:
                    channel.ask("pause", tracker.can_pause and await asyncio.to_thread(self._is_in_the_way))

    def _is_in_the_way(self) -> bool:
        front = self._stores.schedule.front(self.job.model, FRONT_JOBS)
        if all(job.urgency <= self.job.urgency for job in front if job.status == "queued"):
            return False
        return self.job.id in to_pause(front, self._stores.queues.workers(self._spec.worker_timeout)[self.job.model])
