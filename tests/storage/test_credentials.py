"""Each process finds and renews its own AWS credentials, only explicit keys travel, and no secret is shown.

The temporary credentials are MinIO's own, so every request is checked by a real server.
"""

import datetime
import http.server
import json
import os
import pickle
import re
import threading

import pytest

from sparksummary import SummaryWriter, read_scalars
from sparksummary.errors import StorageError
from sparksummary.storage import connecting
from sparksummary.storage.urls import resolve
from tests.storage.scripts import run_script
from tests.support.loopback import free_ports
from tests.support.relay import Relay

pytestmark = pytest.mark.parametrize("logdir", ["s3a"], indirect=True)


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path, minio):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        (tmp_path / name).touch()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr(connecting, "_clients", {})


def temporary_keys(minio, action="s3:*", resource="*"):
    statement = {"Effect": "Allow", "Action": action, "Resource": f"arn:aws:s3:::{resource}"}
    keys = minio.client("sts").assume_role(
        RoleArn="arn:aws:iam::000000000000:role/trainer",
        RoleSessionName="test",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
    )["Credentials"]
    return {"key": keys["AccessKeyId"], "secret": keys["SecretAccessKey"], "token": keys["SessionToken"]}


@pytest.fixture
def issued(minio, monkeypatch):
    """Stands in for a container's credential endpoint, whose keys are always due for renewal."""
    issued = []

    class Endpoint(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            issued.append(temporary_keys(minio))
            soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=2)
            reply = dict(zip(("AccessKeyId", "SecretAccessKey", "Token"), issued[-1].values(), strict=True))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({**reply, "Expiration": soon.isoformat()}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{server.server_port}/")
        yield issued
        server.shutdown()


def steps(logdir):
    return read_scalars(logdir.url, storage_options=logdir.options)["step"].to_pylist()


def test_expiring_credentials_are_renewed_and_never_travel(logdir, minio, issued):
    with Relay(minio.port) as relay:
        options = {"endpoint_url": f"http://127.0.0.1:{relay.port}"}
        with SummaryWriter(logdir.url, storage_options=options) as writer:
            signers = set()
            for step in range(3):
                writer.add_scalar("loss", 1, step)
                writer.flush()
                signers.add(re.findall(rb"Credential=(\w+)/", bytes(relay.sent))[-1].decode())
            shipped = pickle.dumps(writer)
    assert len(signers) == 3
    assert signers <= {keys["key"] for keys in issued}
    assert not [value for keys in issued for value in keys.values() if value.encode() in shipped]
    assert steps(logdir) == [0, 1, 2]


def test_a_credentials_file_is_read_again_when_its_keys_stop_working(logdir, minio, tmp_path):
    def rotate_to_keys_for(name):
        keys = temporary_keys(minio, resource=f"{minio.bucket}{store.location.path}/{name}")
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text(
            "[default]\naws_access_key_id={key}\naws_secret_access_key={secret}\n"
            "aws_session_token={token}\n".format(**keys)
        )

    store = resolve(logdir.url).open()
    for name in "ab":
        rotate_to_keys_for(name)
        store.create(name, b"")
    with pytest.raises(StorageError, match="access is denied"):
        store.create("c", b"")
    assert [entry.name for entry in logdir.store().list()] == ["a", "b"]


def test_a_copy_uses_its_own_processs_credentials_unless_keys_were_explicit(logdir, monkeypatch, tmp_path):
    script = """
        import os, pickle, sys
        ambient, explicit = pickle.load(open(sys.argv[1], "rb"))
        with explicit:
            explicit.add_scalar("loss", 1, 0)
        ambient.add_scalar("loss", 1, 1)
        try:
            ambient.flush()
        except OSError as error:
            print(error)
        os.environ.update(AWS_ACCESS_KEY_ID=sys.argv[2], AWS_SECRET_ACCESS_KEY=sys.argv[3])
        ambient.flush()
    """
    keys = {name: logdir.env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    with (
        SummaryWriter(f"{logdir.url}/b") as ambient,
        SummaryWriter(f"{logdir.url}/a", storage_options=logdir.options) as explicit,
    ):
        (tmp_path / "writers").write_bytes(pickle.dumps((ambient, explicit)))
        done = run_script(script, tmp_path / "writers", *keys.values(), env=dict.fromkeys(keys))
    assert "Unable to locate credentials" in done.stdout
    assert sorted(steps(logdir)) == [0, 1]


@pytest.mark.parametrize("keys", ["none", "wrong", "read-only"])
def test_denied_access_is_an_error_when_the_writer_is_made(logdir, minio, keys):
    options = {
        "none": {},
        "wrong": {"key": minio.key, "secret": "not-the-secret"},
        "read-only": temporary_keys(minio, ["s3:GetObject", "s3:ListBucket"]),
    }[keys]
    with pytest.raises(StorageError, match=f"{logdir.url}.*access is denied.*s3:PutObject"):
        SummaryWriter(logdir.url, storage_options=options)
    assert logdir.store().list() == []


def test_no_secret_reaches_a_repr_a_log_an_error_or_a_file(logdir, minio, issued):
    script = """
        import json, logging, pickle, sys, traceback
        logging.basicConfig(level=logging.DEBUG)
        from sparksummary import SummaryWriter
        for number, options in enumerate(json.loads(sys.argv[2])):
            try:
                with SummaryWriter(f"{sys.argv[1]}/{number}", storage_options=options) as writer:
                    with pickle.loads(pickle.dumps(writer)) as copy:
                        copy.add_scalar("loss", 1, number)
                print(repr(writer), vars(writer), repr(copy), writer.report, writer.get_logdir())
            except OSError:
                traceback.print_exc()
    """
    explicit = temporary_keys(minio)
    wrong = {**explicit, "secret": "not-the-secret"}
    unreachable = {**explicit, "endpoint_url": f"http://127.0.0.1:{free_ports(1)[0]}", "retry_secs": 0}
    done = run_script(script, logdir.url, json.dumps([explicit, {}, wrong, unreachable]))

    store = logdir.store()
    shown = done.stdout + done.stderr + str([(entry, store.read(entry.name)) for entry in store.walk()])
    assert steps(logdir) == [0, 1]
    for evidence in ("DEBUG:botocore", "access is denied", "gave up"):
        assert evidence in shown
    secrets = {keys[name] for keys in (explicit, wrong, *issued) for name in ("secret", "token")}
    assert not [line[:80] for line in shown.splitlines() if any(secret in line for secret in secrets)]
