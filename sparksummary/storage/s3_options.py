"""Translate Hadoop's fs.s3a.* settings into options for s3fs. Runs on the driver.

Keys travel with a writer only if the user set them. Other credentials are left for each process to find in
its own environment, where they can be renewed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from sparksummary.errors import warn_caller

_KEYS = {"access.key": "key", "secret.key": "secret", "session.token": "token"}
_CREDENTIAL_OPTIONS = {"key", "username", "anon", "profile", "session", "aws_access_key_id"}
_ENCRYPTION = {"AES256": "AES256", "SSE-S3": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
_ACLS = ("private", "public-read", "public-read-write", "authenticated-read", "aws-exec-read")
_ACLS_BY_HADOOP_NAME = {
    acl.replace("-", ""): acl for acl in (*_ACLS, "bucket-owner-read", "bucket-owner-full-control")
}


def s3_options(bucket: str, hadoop: Mapping[str, str], explicit: Mapping[str, Any]) -> dict[str, Any]:
    """Options for a bucket. Explicit ones outrank the bucket's settings, which outrank the general ones."""
    s3a = {
        name.removeprefix(prefix)
        .replace("server-side-encryption-", "encryption.")
        .replace("server-side-", ""): value
        for prefix in ("fs.s3a.", f"fs.s3a.bucket.{bucket}.")
        for name, value in hadoop.items()
        if name.startswith(prefix)
    }
    given = {*explicit, *(explicit.get("client_kwargs") or ())}
    options = {} if given & _CREDENTIAL_OPTIONS else _credentials(s3a)
    if "endpoint_url" not in given and (endpoint := _endpoint(s3a)):
        options["endpoint_url"] = endpoint
    if region := s3a.get("endpoint.region"):
        options["client_kwargs"] = {"region_name": region}
    if _is_on(s3a.get("path.style.access")):
        options["config_kwargs"] = {"s3": {"addressing_style": "path"}}
    if _is_on(s3a.get("requester.pays.enabled")):
        options["requester_pays"] = True
    if "s3_additional_kwargs" not in explicit and (headers := _object_settings(s3a)):
        options["s3_additional_kwargs"] = headers
    return _overlay(options, explicit)


def _credentials(s3a: Mapping[str, str]) -> dict[str, Any]:
    provider = s3a.get("aws.credentials.provider", "")
    if provider.endswith("AnonymousAWSCredentialsProvider") and "," not in provider:
        return {"anon": True}
    keys = {option: s3a[name] for name, option in _KEYS.items() if name in s3a}
    if not {"key", "secret"} <= keys.keys():
        keys = {}
    unusable = None
    if "assumed.role.arn" in s3a:
        unusable = "fs.s3a.assumed.role.arn"
    elif not keys and "security.credential.provider.path" in s3a:
        unusable = "fs.s3a.security.credential.provider.path"
    if unusable:
        warn_caller(
            f"{unusable} works only in Java, so event files are written with "
            f"{'the keys in fs.s3a.*' if keys else 'the AWS credentials that each process finds'}. "
            "To choose others, pass a profile or keys in storage_options."
        )
    return keys


def _endpoint(s3a: Mapping[str, str]) -> str | None:
    endpoint = s3a.get("endpoint")
    if not endpoint:
        # The address is no secret, and executors that lacked it would write to another service.
        return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint == "s3.amazonaws.com":
        return None  # naming it would stop the client from following a bucket to its region
    if "://" in endpoint:
        return endpoint
    return f"{'https' if _is_on(s3a.get('connection.ssl.enabled', 'true')) else 'http'}://{endpoint}"


def _object_settings(s3a: Mapping[str, str]) -> dict[str, str]:
    settings = {}
    if algorithm := s3a.get("encryption.algorithm"):
        if algorithm not in _ENCRYPTION:
            raise ValueError(
                f"fs.s3a.encryption.algorithm is {algorithm}, and only {', '.join(_ENCRYPTION)} carry over "
                "to Python. Say how to encrypt event files with s3_additional_kwargs in storage_options."
            )
        settings["ServerSideEncryption"] = _ENCRYPTION[algorithm]
        if "KMS" in algorithm and "encryption.key" in s3a:
            settings["SSEKMSKeyId"] = s3a["encryption.key"]
    if acl := s3a.get("acl.default"):
        settings["ACL"] = _ACLS_BY_HADOOP_NAME.get(acl.lower().replace("_", ""), acl)
    return settings


def _is_on(value: str | None) -> bool:
    return (value or "").lower() == "true"


def _overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in top.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        merged[name] = _overlay(base[name], value) if nested else value
    return merged
