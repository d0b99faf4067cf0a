"""Real PostgreSQL, PgBouncer, SeaweedFS, nginx and MediaMTX on loopback. `make services` installs them."""

import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
import imageio_ffmpeg
import psycopg
import pytest

from tests.support.gateway import eventually

# These servers refuse to run as root, or drop its rights.
AS_USER = {"user": "nobody"} if os.geteuid() == 0 else {}
UNUSED_PORTS = random.Random().sample(range(12_000, 29_000), 17_000)


def program(name):
    if path := shutil.which(name):
        return path
    (pytest.fail if os.environ.get("REQUIRE_SERVICES") else pytest.skip)(
        f"{name} is not installed: run `make services`"
    )


def free_ports(count):
    """Below those that the system hands out, one of which any connection could take while its server is down."""
    ports = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := UNUSED_PORTS.pop())):
            ports.append(port)
    return ports


class Service:
    """Can be stopped and started again on the same ports and files."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cosmos-gateway-service-"))
        if AS_USER:
            shutil.chown(self.folder, AS_USER["user"])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        with (self.folder / "log").open("a") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": log, "env": os.environ | self.environment}
            self.process = subprocess.Popen(self.command, **options, **AS_USER)

        def is_up():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
            with suppress(httpx.TransportError, psycopg.OperationalError, ConnectionError):
                return self.answers()

        eventually(is_up, 90)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    environment = {}


class Postgres(Service):
    stop_signal = 3  # SIGQUIT: at once, as in a crash.

    def __init__(self):
        initdb = program("initdb")
        super().__init__()
        (port,) = free_ports(1)
        setup = [initdb, "-D", "data", "-U", "cosmos", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, cwd=self.folder, check=True, capture_output=True, **AS_USER)
        rules = self.folder / "data/pg_hba.conf"
        rules.write_text(f"host all guest 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        self.command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", self.folder]
        self._url = f"postgresql://cosmos:not-for-the-log@127.0.0.1:{port}"

    def answers(self):
        return psycopg.connect(f"{self._url}/postgres").close() is None

    def new_database(self, name):
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._url}/{name}"


class Seaweed(Service):
    stop_signal = 9

    def __init__(self):
        weed = program("weed")
        super().__init__()
        names = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        self.command += ["-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
        self.command += ["-volume.max=20", *(f"{name}={port}" for name, port in ports.items())]
        self._filer = f"http://127.0.0.1:{ports['-filer.port']}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
            "AWS_ACCESS_KEY_ID": "cosmos",
            "AWS_SECRET_ACCESS_KEY": "not-for-the-log",
        }

    def answers(self):
        """Writing a file under it makes the bucket."""
        is_listening = httpx.get(f"{self.environment['AWS_ENDPOINT_URL']}/healthz").is_success
        return is_listening and httpx.put(f"{self._filer}/buckets/cosmos/probe", content=bytes(10_000)).is_success


class Nginx(Service):
    stop_signal = 15

    def __init__(self, location, port):
        nginx = program("nginx")
        super().__init__()
        folders = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        server = f"server {{ listen 127.0.0.1:{port}; {location} }}"
        settings = f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}"
        (self.folder / "nginx.conf").write_text(settings)
        self.command = [nginx, "-p", self.folder, "-c", self.folder / "nginx.conf", "-e", "stderr"]
        self.url = f"http://127.0.0.1:{port}"

    def answers(self):
        return httpx.get(self.url).status_code > 0


class PgBouncer(Service):
    """In transaction mode. It takes its connections in turn, so that none keeps a client's state by luck."""

    stop_signal = 15

    def __init__(self, database_url):
        pgbouncer = program("pgbouncer")
        super().__init__()
        (port,) = free_ports(1)
        behind = urlsplit(database_url)
        (self.folder / "users").write_text(f'"{behind.username}" "{behind.password}"')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{behind.path[1:]} = host=127.0.0.1 port={behind.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = md5\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.command = [pgbouncer, "pgbouncer.ini"]
        self.url = database_url.replace(f":{behind.port}/", f":{port}/")

    def answers(self):
        return psycopg.connect(self.url).close() is None


class MediaMtx(Service):
    """An RTSP server with a password. /moved leads to /target, and /away to a host that is not allowed."""

    stop_signal = 15
    PASSWORD = "not-for@the-log"

    def __init__(self):
        mediamtx = program("mediamtx")
        super().__init__()
        self.port, self.tls_port = free_ports(2)
        self.certificate = self.folder / "server.crt"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        signing = [program("openssl"), *request.split(), "-keyout", "server.key", "-out", self.certificate]
        subprocess.run(signing, cwd=self.folder, check=True, capture_output=True, **AS_USER)
        targets = {"moved": f"localhost:{self.port}", "away": f"127.0.0.1:{self.port}"}
        paths = {name: {"source": "redirect", "sourceRedirect": f"rtsp://{to}/target"} for name, to in targets.items()}
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspsAddress": f"127.0.0.1:{self.tls_port}",
            "rtspTransports": ["tcp"],
            "rtspEncryption": "optional",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "me", "pass": self.PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": paths | {"all_others": {}},
        }
        (self.folder / "mediamtx.yml").write_text(json.dumps(settings))
        self.command = [mediamtx, "mediamtx.yml"]

    def answers(self):
        return socket.create_connection(("127.0.0.1", self.tls_port)).close() is None

    def url(self, path, *, password=PASSWORD, tls=False):
        place = f"me:{quote(password)}@localhost:{self.tls_port if tls else self.port}/{path}"
        return f"rtsps://{place}" if tls else f"rtsp://{place}"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @contextmanager
    def camera(self, path, video):
        """Sends the video at its own pace."""
        (file := self.folder / f"{path}.mp4").write_bytes(video)
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-loglevel", "error", "-re", "-i", file, "-c", "copy"]
        command += ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/{path}"]
        before = self.log.count(announcement := f"is publishing to path '{path}'")
        with subprocess.Popen(command) as process:
            try:
                eventually(lambda: self.log.count(announcement) > before)
                yield self.url(path)
            finally:
                process.kill()
