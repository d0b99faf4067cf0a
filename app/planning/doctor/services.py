"""Whether the port, the data folder, the database and the bucket can be used."""

import socket

from app.config.keys import listed_keys
from app.config.settings import Settings
from app.planning.doctor.findings import Finding, ok, recording, warning
from engines.base.errors import StartFailed
from storage.data_dir import DataDir
from storage.probes import CannotDelete, probe_bucket, probe_data_dir, probe_database


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        message = f"Cannot listen on {host} port {port}: {error.strerror}. Pass another --host or --port."
        raise StartFailed(f"{message} `ss -ltnp sport = :{port}` shows what holds it.") from error


def check_services(settings: Settings, *, listens: bool) -> list[Finding]:
    findings: list[Finding] = []
    if listens:
        with recording(findings, "Keys"):
            listed_keys(settings)
        with recording(findings, "Port"), listen(settings.host, settings.port):
            findings.append(ok("Port", f"{settings.port} on {settings.host} is free."))
    with recording(findings, "Data folder"):
        probe_data_dir(settings.data_dir, alone=listens and settings.database_url is None)
        findings.append(ok("Data folder", f"{settings.data_dir} can be written."))
    with recording(findings, "Database"):
        probe_database(settings.database_url or DataDir(settings.data_dir).database)
        findings.append(
            ok("Database", "PostgreSQL answers." if settings.database_url else "SQLite, in the data folder.")
        )
    if settings.storage_url:
        with recording(findings, "Bucket"):
            findings.append(_bucket(settings.storage_url))
    return findings


def _bucket(url: str) -> Finding:
    try:
        probe_bucket(url)
    except CannotDelete as error:
        return warning("Bucket", str(error))
    return ok("Bucket", f"{url} can be written.")
