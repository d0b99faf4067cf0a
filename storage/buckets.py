"""Clients for S3, Google Cloud Storage and Azure. Each takes its endpoint and credentials from its usual variables."""

import os
import re
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from obstore.exceptions import BaseError as StoreError
from obstore.store import ObjectStore, from_url

from storage.faults import StorageUnusable

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig


class Provider(NamedTuple):
    endpoint_variables: tuple[str, ...]
    credentials: str
    create_command: str


PROVIDERS = {
    "s3": Provider(
        ("AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION",
        "aws s3 mb s3://{}",
    ),
    "gs": Provider(("GOOGLE_BASE_URL",), "GOOGLE_APPLICATION_CREDENTIALS", "gcloud storage buckets create gs://{}"),
    "az": Provider(
        ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
        "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
        "az storage container create --name {}",
    ),
}


def provider_of(url: str) -> Provider:
    return PROVIDERS[url.partition(":")[0]]


def open_bucket(url: str, *, retry_seconds: float = 10) -> ObjectStore:
    provider = provider_of(url)
    is_plain = any(os.environ.get(name, "").startswith("http:") for name in provider.endpoint_variables)
    # The default limit of 30 s is on a whole download, which a slow client or a large file exceeds.
    client: ClientConfig = {"allow_http": is_plain, "timeout": "6h", "read_timeout": "30s"}
    retry: RetryConfig = {"max_retries": 3, "retry_timeout": timedelta(seconds=retry_seconds)}
    try:
        if url.startswith("s3:"):
            # Not every store with S3's API has bulk deletes, and we delete one key at a time anyway.
            return from_url(url, client_options=client, retry_config=retry, disable_bulk_delete=True)
        return from_url(url, client_options=client, retry_config=retry)
    except (StoreError, ValueError) as error:
        raise StorageUnusable(f"Cannot use {url}: {cause_of(error)}. Check {provider.credentials}.") from error


def cause_of(error: Exception) -> str:
    """Without the reply's body and the URL's query, which may hold a token."""
    text = str(error)
    cause = re.sub(r"\?\S*", "", text.partition("\n")[0].partition("<")[0]).rstrip(":. \ufeff")
    code = re.search(r"<Code>(\w+)</Code>", text)
    return f"{cause} ({code[1]})" if code else cause
