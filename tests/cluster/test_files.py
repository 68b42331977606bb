"""The two cluster files. AWS is moto, inside this process, and nothing goes as far as SSH."""

import contextlib
import os
import re
from pathlib import Path

import boto3
import botocore.client
import pytest
import yaml
from moto import mock_aws
from ray.autoscaler import sdk
from ray.autoscaler._private import providers, util
from ray.autoscaler._private.aws import utils as aws_clients
from ray.autoscaler._private.aws.config import bootstrap_aws

from farm import FarmError
from farm.cluster.connection import Address

ROOT = Path(__file__).parents[2]
OFFICE = "203.0.113.7/32"


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def filled_in_lab():
    config = read("lab.yaml")
    config["provider"] |= {"head_ip": "10.0.0.10", "worker_ips": ["10.0.0.11"]}
    config["auth"]["ssh_user"] = "lab"
    return config


@pytest.mark.parametrize("config", [read("cluster.yaml"), filled_in_lab()], ids=["aws", "lab"])
def test_a_file_passes_rays_schema_and_overrides_its_unsafe_defaults(config):
    config = util.prepare_config(config)
    util.validate_config(config)
    [start] = config["head_start_ray_commands"]
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in start
    assert len(config["head_setup_commands"]) == 1  # and not Ray's, which install a nightly build
    sent = set(config["file_mounts"].values())
    assert sent == {"farm", "search_spaces", "pyproject.toml", "constraints.txt", "README.md"}
    assert all((ROOT / name).exists() for name in sent)


def test_ray_refuses_the_lab_file_until_it_is_filled_in():
    with pytest.raises(Exception, match=r"head_ip|ssh_user"):
        util.validate_config(util.prepare_config(read("lab.yaml")))
    with pytest.raises(FarmError, match=r"gives no provider\.head_ip"):
        Address.read(ROOT / "lab.yaml")


@pytest.fixture
def aws(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOME": str(tmp_path),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": read("cluster.yaml")["provider"]["region"],
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # where Ray caches a configuration
    with mock_aws():
        yield boto3.client("ec2")
    providers._clear_provider_cache()
    aws_clients.resource_cache.cache_clear()
    aws_clients.client_cache.cache_clear()


@pytest.fixture
def config(aws):
    """As `ray up` has it once the stack is deployed."""
    image = aws.describe_images()["Images"][0]["ImageId"]
    boto3.client("ssm").put_parameter(Name="/test/image", Value=image, Type="String")
    # moto looks up even a default that is overridden, and does not know AWS's own parameter.
    stack = re.sub(r"/aws/service/\S+", "/test/image", (ROOT / "farm/cluster/aws-stack.yaml").read_text())
    boto3.client("cloudformation").create_stack(
        StackName="farm",
        TemplateBody=stack,
        Parameters=[{"ParameterKey": "SshFrom", "ParameterValue": OFFICE}],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    return sdk.bootstrap_config(read("cluster.yaml"))


def launch(config, node_type, kind):
    provider = providers._get_node_provider(config["provider"], config["cluster_name"])
    tags = {"ray-node-type": kind, "ray-node-status": "up-to-date"}
    [node] = provider.create_node(config["available_node_types"][node_type]["node_config"], tags, 1)
    return provider, node


@contextlib.contextmanager
def recording():
    calls, send = {}, botocore.client.BaseClient._make_api_call

    def record(client, operation, parameters):
        calls[f"{client.meta.service_model.service_name}:{operation}"] = parameters
        return send(client, operation, parameters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.client.BaseClient, "_make_api_call", record)
        yield calls


def test_without_the_stack_ray_up_creates_nothing_and_farm_finds_no_head(aws):
    groups = aws.describe_security_groups()["SecurityGroups"]
    with pytest.raises(Exception, match=r"(?i)launch ?template"):
        bootstrap_aws(util.prepare_config(read("cluster.yaml")))
    with pytest.raises(FarmError, match=r"cannot find the head of farm .* ray up"):
        Address.read(ROOT / "cluster.yaml")
    assert aws.describe_security_groups()["SecurityGroups"] == groups
    assert not boto3.client("iam").list_roles()["Roles"] and not aws.describe_key_pairs()["KeyPairs"]


def test_nodes_are_closed_to_the_world_and_the_head_has_only_the_rights_that_it_uses(aws, config):
    head, gpu = (config["available_node_types"][name] for name in ("head", "gpu"))
    assert "GPU" not in head["resources"] and gpu["resources"]["GPU"] == 1
    assert gpu["min_workers"] == 0 and 0 < gpu["max_workers"] <= 8

    _, head_id = launch(config, "head", "head")
    with recording() as calls:  # a worker's life, as the head's autoscaler leads it
        provider, worker_id = launch(config, "gpu", "worker")
        assert provider.non_terminated_nodes({"ray-node-type": "worker"}) == [worker_id]
        provider.set_node_tags(worker_id, {"ray-node-status": "setting-up"})
        reservations = aws.describe_instances()["Reservations"]
        provider.terminate_nodes([worker_id])
    nodes = {node["InstanceId"]: node for each in reservations for node in each["Instances"]}
    request = calls["ec2:RunInstances"]
    assert request["InstanceMarketOptions"]["MarketType"] == "spot"
    assert request["BlockDeviceMappings"][0]["Ebs"]["Encrypted"]
    assert "IamInstanceProfile" not in nodes[worker_id]

    [group_id] = {group["GroupId"] for node in nodes.values() for group in node["SecurityGroups"]}
    [group] = aws.describe_security_groups(GroupIds=[group_id])["SecurityGroups"]
    rules = {
        (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source[key])
        for rule in group["IpPermissions"]
        for kind, key in (("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6"), ("UserIdGroupPairs", "GroupId"))
        for source in rule.get(kind, [])
    }
    assert rules == {("tcp", 22, 22, OFFICE), ("-1", None, None, group_id)}

    iam = boto3.client("iam")
    profile = nodes[head_id]["IamInstanceProfile"]["Arn"].rpartition("/")[2]
    [role] = iam.get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]["Roles"]
    assert len(iam.list_roles()["Roles"]) == 1
    assert not iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]
    [name] = iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
    policy = iam.get_role_policy(RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
    statements = yaml.safe_load(str(policy))["Statement"]  # moto gives a stack's policy as Python text
    allowed = {action for statement in statements for action in statement["Action"]}
    assert allowed - {"iam:CreateServiceLinkedRole"} == set(calls)
    assert [each["Action"] for each in statements if each["Resource"] == "*"] == [["ec2:DescribeInstances"]]
    assert request["ImageId"] not in str(statements)  # or a newer one in the stack would lock the head out
    [ending] = [each for each in statements if "ec2:TerminateInstances" in each["Action"]]
    assert ending["Condition"] == {"StringEquals": {"aws:ResourceTag/ray-cluster-name": "farm"}}
    assert {"Key": "ray-cluster-name", "Value": "farm"} in nodes[worker_id]["Tags"]

    address = Address.read(ROOT / "cluster.yaml")
    assert address.host == nodes[head_id]["PublicIpAddress"]
    assert config["auth"]["ssh_private_key"] in address.ssh and "ubuntu" in address.ssh
