# A farm on your own Linux machines, over SSH. Fill in the three blanks, then run `ray up lab.yaml`
# in this folder. docs/cluster.md says what the machines need.
cluster_name: lab
auth_mode: token

provider:
  type: local
  head_ip: # such as 10.0.0.10
  worker_ips: [] # such as [10.0.0.11, 10.0.0.12]

auth:
  ssh_user: # the same account on every machine
  ssh_private_key: ~/.ssh/farm # Ray copies it to the head, so use it for nothing else

# Only these leave your machine.
file_mounts:
  ~/.farm/source/farm: farm
  ~/.farm/source/search_spaces: search_spaces
  ~/.farm/source/pyproject.toml: pyproject.toml
  ~/.farm/source/constraints.txt: constraints.txt
  ~/.farm/source/README.md: README.md
rsync_exclude: [__pycache__]
cluster_synced_files: [~/.farm/wheels] # from the head, so that workers download nothing

setup_commands:
  - bash ~/.farm/source/farm/cluster/install.sh python3.14

# Ray's newer autoscaler takes a lab's head for a worker, and leaves one machine unused.
# The launcher sets RAY_CLOUD_INSTANCE_ID to head_ip. Ray would guess among the machine's addresses.
head_start_ray_commands:
  - >-
    RAY_enable_autoscaler_v2=0 bash ~/.farm/source/farm/cluster/start.sh
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
    ${RAY_CLOUD_INSTANCE_ID:+--node-ip-address=$RAY_CLOUD_INSTANCE_ID}
worker_start_ray_commands:
  - bash ~/.farm/source/farm/cluster/start.sh ray start --address="$RAY_HEAD_IP:6379"
