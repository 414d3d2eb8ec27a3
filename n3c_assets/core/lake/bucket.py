"""Requests to an S3 bucket, retried through an outage, with failures that a user can act on."""

import logging
import shutil
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import boto3
import tenacity
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from pydantic import SecretStr

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.lake.store import Entry, Versioned
from n3c_assets.core.settings import LakeSettings

ResultT = TypeVar("ResultT")
Credentials = tuple[SecretStr, SecretStr]

_PART_BYTES = 64 << 20
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)
_TRY_AGAIN = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown", "TooManyRequests")
_log = logging.getLogger(__name__)


def _code(error: exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def _is_passing(error: BaseException) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status in (429, 500, 502, 503, 504) or _code(error) in _TRY_AGAIN
    return isinstance(error, _BROKEN_CONNECTION) and "CERTIFICATE_VERIFY" not in str(error)


@cache
def _client(settings: LakeSettings, credentials: Credentials | None) -> Any:
    key_id, key = (part.get_secret_value() for part in credentials) if credentials else (None, None)
    config = Config(
        connect_timeout=10,
        max_pool_connections=32,
        retries={"total_max_attempts": 1},
        # Many servers other than Amazon's reject the optional checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session(key_id, key, region_name=settings.region).client(
        "s3", endpoint_url=settings.endpoint or None, config=config
    )


class Bucket:
    """The objects below the URL in `lake.location`."""

    def __init__(self, settings: LakeSettings, credentials: Credentials | None) -> None:
        url = urlsplit(settings.location)
        self._settings = settings
        self._name, self._prefix = url.netloc, f"{url.path.strip('/')}/".lstrip("/")
        self._client = self._patiently(lambda: _client(settings, credentials))

    def get(self, key: str) -> Versioned | None:
        def request() -> Versioned | None:
            try:
                reply = self._client.get_object(**self._address(key))
            except self._client.exceptions.NoSuchKey:
                return None
            return Versioned(reply["Body"].read(), reply["ETag"])

        return self._patiently(request)

    def put_if(self, key: str, expected_tag: str | None, data: bytes) -> str | None:
        """Write if the object has this tag or, given None, is absent. Returns the new tag."""
        condition = {"IfMatch": expected_tag} if expected_tag else {"IfNoneMatch": "*"}
        attempts = 0

        def request() -> str | None:
            nonlocal attempts
            attempts += 1
            try:
                reply = self._client.put_object(**self._address(key), Body=data, **condition)
            except exceptions.ClientError as error:
                if _code(error) in ("PreconditionFailed", "NoSuchKey"):
                    return None
                raise
            return str(reply["ETag"])

        tag = self._patiently(request)
        # An attempt whose answer was lost may have been carried out.
        if tag is None and attempts > 1 and (found := self.get(key)) and found.data == data:
            return found.tag
        return tag

    def upload(self, key: str, source: Path) -> None:
        def request() -> None:
            with source.open("rb") as file:
                if source.stat().st_size <= _PART_BYTES:
                    self._client.put_object(**self._address(key), Body=file)
                    return
                parts = TransferConfig(_PART_BYTES, 4, _PART_BYTES)
                self._client.upload_fileobj(file, **self._address(key), Config=parts)

        self._patiently(request)

    def download(self, key: str, target: Path) -> None:
        def request() -> None:
            with target.open("wb") as file:
                body = self._client.get_object(**self._address(key))["Body"]
                shutil.copyfileobj(body, file, 1 << 20)

        self._patiently(request)

    def entries(self, prefix: str) -> Iterator[Entry]:
        arguments = {"Bucket": self._name, "Prefix": self._prefix + prefix}
        while True:
            page = self._patiently(lambda: self._client.list_objects_v2(**arguments))
            for found in page.get("Contents", ()):
                key = found["Key"].removeprefix(self._prefix)
                yield Entry(key, found["Size"], found["LastModified"].timestamp())
            if not page["IsTruncated"]:
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, key: str) -> None:
        self._patiently(lambda: self._client.delete_object(**self._address(key)))

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _patiently(self, request: Callable[[], ResultT]) -> ResultT:
        location, seconds = self._settings.location, self._settings.outage_seconds
        failing_since: list[float] = []

        def is_hopeless(state: tenacity.RetryCallState) -> bool:
            # The time runs from the first failure, which may end a long transfer.
            failing_since.append(state.seconds_since_start or 0)
            if len(failing_since) == 4:
                _log.warning("%s does not answer. Trying for up to %g s.", location, seconds)
            return failing_since[-1] - failing_since[0] >= seconds

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_passing),
            wait=tenacity.wait_random_exponential(0.1, max=3),
            stop=is_hopeless,
            reraise=True,
        )
        try:
            return retrying(request)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            reason = _code(error) if isinstance(error, exceptions.ClientError) else str(error)
            if _is_passing(error):
                raise UnavailableError(
                    f"The lake {location} failed for {seconds:g} s: {reason}.",
                    "Check the server and lake.endpoint, and run it again.",
                ) from None
            raise InputError(
                f"Cannot use the lake {location}: {reason}.",
                "Check that the bucket exists, the [lake] settings, and the secrets "
                "s3_access_key_id and s3_secret_access_key.",
            ) from None
