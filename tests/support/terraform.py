"""Terraform with its real AWS provider, pointed at a local moto server."""

import json
import shutil
from pathlib import Path

import pytest

from .namespaces import need

_STACK = """
provider "aws" {{
  region                  = "us-east-1"
  s3_use_path_style       = true
  skip_metadata_api_check = true
  max_retries             = 1
  endpoints {{
    s3        = "{url}"
    sns       = "{url}"
    sts       = "{url}"
    iam       = "{url}"
  }}
}}

resource "aws_sns_topic" "alerts" {{
  name = "{name}"
}}

resource "aws_iam_user" "robot" {{
  name = "{name}"
}}
"""


def provider_folder():
    """conda-forge puts the provider in `plugins`, beside the `bin` of the same environment."""
    need("terraform", "kube-apiserver")
    prefix = Path(shutil.which("kube-apiserver")).resolve().parents[1]
    found = sorted(prefix.glob("plugins/registry.terraform.io/hashicorp/aws/*/*"))
    return found[-1] if found else pytest.skip("needs terraform-provider-aws, from conda-forge")


def write_stack(folder, url, name):
    """A topic and a user of this name. Gives the variables with which Terraform needs neither `init` nor a registry."""
    (folder / "main.tf").write_text(_STACK.format(url=url, name=name))
    override = f'"hashicorp/aws" = {json.dumps(str(provider_folder()))}'
    (folder / "terraformrc").write_text(f"provider_installation {{\n  dev_overrides {{\n    {override}\n  }}\n}}\n")
    return {"TF_CLI_CONFIG_FILE": str(folder / "terraformrc"), "CHECKPOINT_DISABLE": "1"}
