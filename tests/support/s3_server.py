"""A real S3 server on 127.0.0.1: SeaweedFS, whose `weed` program KAIZEN_TEST_SEAWEEDFS names."""

import contextlib
import http.client
import itertools
import json
import os
import socket
import subprocess
import time
from pathlib import Path

KEY, SECRET = "kaizen-tests", "Zq7vR2mXk9Lw4TnB8sYc"
PORTS = ("master.port", "volume.port", "filer.port", "s3.port")

# With these, the client looks for no credentials and no region anywhere else.
ENV = {
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


class S3Server:
    """Serves the bucket `team` inside a `with` block. Set `ENV` first."""

    def __init__(self, program, folder):
        names = [name + suffix for name in PORTS for suffix in ("", ".grpc")]
        with contextlib.ExitStack() as stack:  # All are held at once, so that they differ.
            ports = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names
            }
        self.port, self._folder, self._numbers = ports["s3.port"], folder, itertools.count()
        self._ports = ports
        identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        reader = {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": SECRET}]}
        reader["actions"] = ["Read", "List"]
        (folder / "s3.json").write_text(json.dumps({"identities": [identity, reader]}))
        options = ports | {
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
            "dir": ".",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 30,
            "volume.minFreeSpace": 0,
        }
        self._command = [program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]

    def __enter__(self):
        from pyarrow import fs

        with (self._folder / "log").open("w") as log:
            env = {"HOME": str(self._folder), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true"}
            self.process = subprocess.Popen(self._command, cwd=self._folder, env=env, stdout=log, stderr=log)
        endpoint = f"http://127.0.0.1:{self.port}"
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        deadline = time.monotonic() + 120
        while True:
            try:
                self.files.create_dir("team")
                self._keep_empty_folders()
                # Its first write makes a volume. It then holds up all others until it is 15 seconds old.
                for _ in range(2):
                    with self.files.open_output_stream("team/ready") as stream:
                        stream.write(b"ready" * 1000)
                return self
            except OSError:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    self.__exit__()
                    raise
                time.sleep(0.2)

    def _keep_empty_folders(self):
        """SeaweedFS deletes them in the background, and with them any upload that begins at that moment."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._ports["filer.port"], 60)) as filer:
            filer.request("PUT", "/buckets/team?tagging", headers={"Seaweed-X-Amz-Allow-Empty-Folders": "true"})
            if (status := filer.getresponse().status) >= 300:
                raise OSError(f"The filer answered {status}.")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for name in PORTS:  # It puts these here whatever it is told.
            Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{self._ports[name + '.grpc']}.sock").unlink(missing_ok=True)

    def new_folder(self):
        return f"team/place-{next(self._numbers)}"
