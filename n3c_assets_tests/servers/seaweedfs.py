"""SeaweedFS as an S3 server, with one empty bucket."""

import json
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from .process import conda_prefix, free_port, is_listening, running, server_folder

BUCKET = "commons"
KEY_ID = "test-key-id"
KEY = "s3-key-only-for-tests"
# The credentials are explicit, and the AWS client is told never to look for others.
S3_ENVIRONMENT = {
    "N3C_S3_ACCESS_KEY_ID": KEY_ID,
    "N3C_S3_SECRET_ACCESS_KEY": KEY,
    "AWS_EC2_METADATA_DISABLED": "true",
}
_ADMINISTRATOR = {
    "name": "centre",
    "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}],
    "actions": ["Admin", "Read", "Write", "List"],
}


class S3Server(NamedTuple):
    port: int
    process: subprocess.Popen

    def new_lake(self, port=None, **settings):
        """The [lake] table for an empty lake, reached directly or through a relay's `port`."""
        location = f"s3://{BUCKET}/{uuid.uuid4().hex}"
        return {
            "location": location,
            "endpoint": f"http://127.0.0.1:{port or self.port}",
        } | settings


def _takes_writes(port):
    if not is_listening(port):
        return False
    client = boto3.Session(KEY_ID, KEY, region_name="us-east-1").client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        config=Config(retries={"total_max_attempts": 1}),
    )
    try:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
    except (BotoCoreError, ClientError):
        return False
    return True


@contextmanager
def s3_server():
    program, port = conda_prefix("seaweedfs") / "bin" / "weed", free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(server_folder())
        (folder / "s3.json").write_text(json.dumps({"identities": [_ADMINISTRATOR]}))
        # A young server takes 15 s to add a second volume.
        (folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        command = [program, "-logtostderr", "server", f"-dir={folder}", "-ip=127.0.0.1"]
        command += ["-master.peers=none", "-master.telemetry=false"]
        command += ["-master.volumeSizeLimitMB=4096", "-volume.max=40", "-volume.minFreeSpace=0"]
        command += ["-s3", "-s3.config=s3.json", f"-s3.port={port}", "-s3.port.iceberg=0"]
        command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
        command += [
            f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")
        ]
        process = running(command, folder / "log", lambda: _takes_writes(port), cwd=folder)
        yield S3Server(port, stack.enter_context(process))
