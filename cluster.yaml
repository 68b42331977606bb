# A farm on AWS: a small head, and spot GPU workers that exist only while there is work.
# It needs the stack farm/cluster/aws-stack.yaml, deployed once in the same region under the name
# "farm". Then run `ray up cluster.yaml` in this folder. docs/cluster.md has the commands.
cluster_name: farm # the stack's name: the head's role reaches no instance with another
auth_mode: token
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false # a stopped instance keeps its disk, your images and a bill

auth:
  ssh_user: ubuntu

# The stack's launch template gives every node its image, its firewall and an encrypted disk.
# Without it, `ray up` stops before it has created anything.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2} # of 4; the others serve Ray and the sweep's driver
    node_config:
      InstanceType: m6i.xlarge
      LaunchTemplate: {LaunchTemplateName: farm-node, Version: $Latest}
      IamInstanceProfile: {Name: farm-head}
  gpu:
    min_workers: 0
    resources: {} # Ray asks AWS
    node_config:
      InstanceType: g5.2xlarge # one A10G and 8 cores
      LaunchTemplate: {LaunchTemplateName: farm-node, Version: $Latest}
      InstanceMarketOptions: {MarketType: spot}

# Only these leave your machine.
file_mounts:
  ~/.farm/source/farm: farm
  ~/.farm/source/search_spaces: search_spaces
  ~/.farm/source/pyproject.toml: pyproject.toml
  ~/.farm/source/constraints.txt: constraints.txt
  ~/.farm/source/README.md: README.md
rsync_exclude: [__pycache__]
cluster_synced_files: [~/.farm/wheels] # from the head, so that workers download nothing

initialization_commands:
  - >-
    python3 -c 'import ensurepip' 2>/dev/null || { cloud-init status --wait; sudo apt-get update -q &&
    sudo apt-get install -qy -o DPkg::Lock::Timeout=600 python3-venv; }
setup_commands:
  - bash ~/.farm/source/farm/cluster/install.sh
head_setup_commands: []

head_start_ray_commands:
  - >-
    bash ~/.farm/source/farm/cluster/start.sh
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
# Through LD_LIBRARY_PATH, the image's CUDA libraries would take the place of those that torch brings.
worker_start_ray_commands:
  - env -u LD_LIBRARY_PATH bash ~/.farm/source/farm/cluster/start.sh ray start --address="$RAY_HEAD_IP:6379"
