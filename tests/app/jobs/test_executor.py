"""What an executor tells DBOS, whose part the tests play."""

import asyncio
from unittest import mock

import pytest

from app.jobs.executor import Executor
from app.link.transport import link_to
from tests.storage.cases import check, claim, submit


def is_recorded_as_done(stores, workflow):
    async def hand_over():
        executor = Executor(
            "a", {"gateway": None}, {"refine": workflow}, stores, link_to(stores, is_gateway=True), 0.05
        )
        listen = mock.Mock()
        with mock.patch.multiple(stores.queues, listen=listen, wake=mock.Mock(), dead_holders=lambda *_: set()):
            await executor.start()
            executor_id, _, run = listen.call_args.args
            claim(stores.jobs, job_id := submit(stores).id, executor_id)
            running = asyncio.ensure_future(run("refine", job_id, lambda: None))
            await asyncio.sleep(0.05)
            await asyncio.wait_for(asyncio.gather(*executor.running), 30)
            await asyncio.wait([running], timeout=0.2)
            await executor.stop()
            return running.done() and not running.cancelled() and running.result() is None

    return asyncio.run(hand_over())


@pytest.mark.parametrize("failing", ["workflow", "claim"])
def test_a_workflow_that_breaks_off_is_tried_again(tmp_path, failing):
    def case(stores):
        workflow = mock.AsyncMock(side_effect=[ValueError, None] if failing == "workflow" else None)
        if failing == "claim":
            errors = [mock.DEFAULT, ValueError, mock.DEFAULT, mock.DEFAULT]  # The first call is the test's own.
            stores.queues.claim_of = mock.Mock(wraps=stores.queues.claim_of, side_effect=errors)
        assert is_recorded_as_done(stores, workflow)
        assert workflow.await_count == (2 if failing == "workflow" else 1)

    check(case, tmp_path)


def test_a_run_does_not_end_a_later_claim_of_its_own_executor(tmp_path):
    def case(stores):
        async def taken_back_and_claimed_again(attempt):
            (row,) = stores.read(stores.queues.workflows.select())
            claim(stores.jobs, attempt.job_id, row.executor_id)

        assert not is_recorded_as_done(stores, taken_back_and_claimed_again)

    check(case, tmp_path)
