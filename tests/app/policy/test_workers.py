import asyncio
from dataclasses import replace

import pytest

from app.core.errors import ApiError
from app.policy.workers import Workers
from storage.stores import Locations, Stores
from tests.app.link.test_calls import CALL


def test_a_cluster_whose_workers_have_no_address_says_what_it_needs(tmp_path):
    stores = Stores(Locations(tmp_path, tmp_path))
    stores.prepare()
    stores.queues.beat("elsewhere#1", ["render:model"], 600, str(tmp_path / "on another host/calls.sock"))
    stores.locations = replace(stores.locations, database_url="postgresql://")
    with pytest.raises(ApiError, match="start each worker with --call-host"):
        asyncio.run(Workers("model", stores, 600).call(CALL))
