"""RFC 3161 timestamps of a plan."""

import datetime
import urllib.request
from http.client import HTTPException
from typing import Any

from evalplan.errors import InputError

MAX_TOKEN_BYTES = 1_000_000
_TIMEOUT_SECONDS = 30


def timestamp_request(plan: bytes) -> bytes:
    """A request for the plan hash: the SHA-256 of plan.json."""
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    builder = TimestampRequestBuilder().data(plan).hash_algorithm(HashAlgorithm.SHA256)
    return builder.cert_request(cert_request=True).build().as_bytes()


def fetch_token(url: str, request: bytes) -> bytes:
    if not url.lower().startswith(("http://", "https://")):
        raise InputError("--timestamp takes the http or https address of an RFC 3161 authority.")
    post = urllib.request.Request(url, request, {"Content-Type": "application/timestamp-query"})
    try:
        with urllib.request.urlopen(post, timeout=_TIMEOUT_SECONDS) as response:
            return bytes(response.read(MAX_TOKEN_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"The timestamp authority gave no token: {error}. The plan is committed. Run the "
            "same command again, or carry the request to another machine with --timestamp-request."
        ) from None


def token_time(token: bytes, plan_hash: str) -> datetime.datetime:
    """When the token says that it stamped this plan. Its signature is not checked here."""
    return _granted(token, plan_hash).tst_info.gen_time  # type: ignore[no-any-return]


def read_roots(pem: bytes) -> list[Any]:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise InputError("--timestamp-root must be a file of PEM certificates.") from None


def verify_token(token: bytes, plan_hash: str, roots: list[Any]) -> None:
    from rfc3161_client import VerificationError, VerifierBuilder

    response = _granted(token, plan_hash)
    try:
        VerifierBuilder(roots=roots).build().verify(response, bytes.fromhex(plan_hash))
    except (VerificationError, ValueError) as error:
        raise InputError(f"The token does not verify against the root given: {error}") from None


def _granted(token: bytes, plan_hash: str) -> Any:
    from rfc3161_client import decode_timestamp_response

    if len(token) > MAX_TOKEN_BYTES:
        raise InputError(f"The token is past the limit of {MAX_TOKEN_BYTES:,} bytes.")
    try:
        response = decode_timestamp_response(token)
        stamped = None if response.status else response.tst_info.message_imprint.message.hex()
    except ValueError:
        raise InputError("The token is not an RFC 3161 response, as a .tsr file holds.") from None
    if stamped is None:
        raise InputError(f"The authority refused to stamp: {' '.join(response.status_string)}")
    if stamped != plan_hash:
        raise InputError(f"The token is for another plan: {stamped}, not {plan_hash}.")
    return response
