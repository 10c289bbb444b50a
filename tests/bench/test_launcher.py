"""accelerate_config.yaml, as Accelerate reads it, and what zhner reads from the launcher."""

import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch.distributed.run
from accelerate.commands import launch

from zhner.bench.launch.coordinator import Coordinator
from zhner.bench.launch.launcher import LauncherEnvironment, read_launcher_flag
from zhner.bench.launch.supervisor import STOP_TIMEOUT_SECONDS
from zhner.corpora.errors import InputError

CONFIG_PATH = Path(__file__).parents[2] / "accelerate_config.yaml"
MACHINE_FLAGS = ["--num_machines", "2", "--main_process_ip", "127.0.0.1", "--machine_rank", "1"]


@pytest.fixture
def simulate_launch(monkeypatch):
    """Run the launcher up to the start of its processes, and give this one the environment and parent of the first.

    Returns torchrun's configuration, or None if the launcher does not use torchrun.
    """

    def simulate(*flags):
        arguments = ["--config_file", str(CONFIG_PATH), "--main_process_port", "0", *flags, "-m", "zhner.bench"]
        configs, variables = [], {}

        def capture_torchrun(torchrun_arguments):
            config = torch.distributed.run.config_from_args(torchrun_arguments)[0]
            configs.append(config)
            variables.update(os.environ, RANK="0", LOCAL_RANK="0", ROLE_NAME=config.role)
            variables.update(
                WORLD_SIZE=config.max_nodes * config.nproc_per_node, LOCAL_WORLD_SIZE=config.nproc_per_node
            )

        monkeypatch.setattr(torch.distributed.run, "run", capture_torchrun)
        monkeypatch.setattr(launch, "_run_subprocess", lambda _, environment, __: variables.update(environment))
        launch.launch_command(launch.launch_command_parser().parse_args(arguments))
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        parent = SimpleNamespace(cmdline=lambda: ["python", "/bin/accelerate", "launch", *arguments])
        monkeypatch.setattr(psutil.Process, "parents", lambda _: [parent])
        return configs[0] if configs else None

    return simulate


def test_config_lets_a_run_save_before_the_launcher_kills_it(simulate_launch):
    assert simulate_launch().shutdown_timeout > STOP_TIMEOUT_SECONDS


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], (2, True)),
        (["--gpu_ids", "0,1"], (2, True)),
        (MACHINE_FLAGS, (1, True)),
        (["--num_processes", "2"], (2, False)),
        ([*MACHINE_FLAGS, "--num-processes=8"], (4, False)),
    ],
)
def test_config_uses_all_devices_unless_the_command_has_a_process_count(simulate_launch, flags, expected):
    simulate_launch(*flags)
    launcher = LauncherEnvironment.detect()
    assert (launcher.local_world_size, launcher.uses_all_devices) == expected


def test_coordinator_starts_the_processes_that_the_launcher_omits_with_its_cpu_flag(simulate_launch):
    assert simulate_launch("--cpu", "--num_processes", "3") is None
    with Coordinator() as executor:
        assert executor.placement.processes == 3


def test_launcher_environment_rejects_machines_that_the_launcher_does_not_connect(simulate_launch):
    simulate_launch("--cpu", *MACHINE_FLAGS)
    with pytest.raises(InputError, match="does not connect"):
        LauncherEnvironment.detect()


def test_read_launcher_flag_finds_a_flag_that_the_launcher_does_not_export(simulate_launch):
    simulate_launch("--gradient_accumulation_steps", "4")
    assert read_launcher_flag("gradient_accumulation_steps") == "4"


@pytest.mark.parametrize(
    ("device_count", "expected"), [(1, [[0], []]), (3, [[0, 1], [2]]), (4, [[0, 1], [2, 3]])], ids=str
)
def test_select_devices_divides_a_machine_among_its_processes(device_count, expected):
    launchers = [LauncherEnvironment(rank, 2, rank, 2, uses_all_devices=True) for rank in range(2)]
    assert [list(launcher.select_devices(device_count)) for launcher in launchers] == expected
