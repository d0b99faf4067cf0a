from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.support.gateway import eventually

WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'files'::regclass"


def test_a_gateway_ends_though_a_query_never_returns(cluster, database_url):
    with ThreadPoolExecutor() as client, cluster.gateway() as gateway, psycopg.connect(database_url) as connection:
        # Not the jobs, which the heartbeat reads too: no exit waits for its thread.
        connection.execute("LOCK TABLE files")
        client.submit(gateway.http.get, "/v1/files")
        eventually(lambda: connection.execute(WAITING).fetchone()[0])
        gateway.process.terminate()
        gateway.process.wait(60)
        assert "still waiting for the database" in gateway.log
