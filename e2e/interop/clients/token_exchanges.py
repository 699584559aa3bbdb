"""Exchanges a pod's token with each cloud's own library, and prints the credentials."""

import os
import sys
from pathlib import Path

import boto3
from anthropic.lib.credentials import exchange_federation_assertion
from google.auth import identity_pool
from google.auth.transport.requests import Request

IAM = "https://iamcredentials.googleapis.com"
url, role, pool, account, organization, rule = sys.argv[1:]


def token_file(audience):
    (path := Path("token")).write_text(audience)
    return str(path.resolve())


def google_transport(**request):
    """The library takes no URL for a service account but Google's, so the mock stands in for that here."""
    return Request()(**request | {"url": request["url"].replace(IAM, url)})


def from_aws(**variables):
    os.environ.update(variables)
    print(boto3.Session(region_name="eu-west-1").get_credentials().get_frozen_credentials().token)
    for name in variables:
        del os.environ[name]


from_aws(
    AWS_ROLE_ARN=role,
    AWS_ROLE_SESSION_NAME="default.test",
    AWS_WEB_IDENTITY_TOKEN_FILE=token_file("sts.amazonaws.com"),
    AWS_ENDPOINT_URL_STS=url,
)
from_aws(
    AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{url}/v1/credentials",
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token_file("pods.eks.amazonaws.com"),
)
for impersonation in None, f"{IAM}/v1/projects/-/serviceAccounts/{account}:generateAccessToken":
    google = identity_pool.Credentials(
        audience=pool,
        subject_token_type="urn:ietf:params:oauth:token-type:jwt",
        token_url=f"{url}/v1/token",
        credential_source={"file": token_file(pool)},
        service_account_impersonation_url=impersonation,
        scopes=["https://www.googleapis.com/auth/cloud-platform"],
    )
    google.refresh(google_transport)
    print(google.token)
claude = exchange_federation_assertion(
    assertion="https://api.anthropic.com", organization_id=organization, federation_rule_id=rule, base_url=url
)
print(claude.token)
