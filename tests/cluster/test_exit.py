import psycopg

from tests.support.gateway import eventually

WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"


def test_a_gateway_ends_though_a_query_never_returns(cluster, database_url):
    with cluster.gateway() as gateway, psycopg.connect(database_url) as connection:
        connection.execute("LOCK TABLE jobs")
        eventually(lambda: connection.execute(WAITING).fetchone()[0])
        gateway.process.terminate()
        gateway.process.wait(60)
        assert "still waiting for the database" in gateway.log
