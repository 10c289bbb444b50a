"""Two machines, each a network namespace with its own launcher, joined by a veth pair and to nothing else."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from zhner.bench.store.records import read_records

CONFIG_PATH = Path(__file__).parents[2] / "accelerate_config.yaml"
SIZE_FLAGS = ["--set", "hidden_size=16", "--set", "embedding_size=16", "--set", "patience=99", "--threads", "1"]
SIZE_FLAGS += ["--set", "fgm_epsilon=0"]
EPOCH_COUNT = 5
RUN_FLAGS = ["--model", "bilstm-crf", "--epochs", str(EPOCH_COUNT), "--save-every", "0.05", "--json", *SIZE_FLAGS]
ADDRESSES = ("10.0.0.1", "10.0.0.2")
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Host:
    """The namespaces of process `pid`, with one CPU."""

    rank: int
    pid: int

    @property
    def command_prefix(self):
        cpus = sorted(os.sched_getaffinity(0))
        namespace_flags = ["--target", str(self.pid), "--user", "--net", "--uts", "--preserve-credentials"]
        return ["nsenter", *namespace_flags, "taskset", "--cpu-list", str(cpus[self.rank % len(cpus)])]

    def run_command(self, command):
        subprocess.run([*self.command_prefix, *command.split()], check=True, capture_output=True)


class Launch:
    """One host's `accelerate launch`, with its output in files."""

    def __init__(self, host, directory, launcher_flags, run_flags):
        # On Debian and Ubuntu, the main machine resolves its own name to loopback.
        main_address = ADDRESSES[0] if host.rank else "127.0.0.1"
        launcher = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", CONFIG_PATH, *launcher_flags]
        launcher += ["--num_machines", "2", "--machine_rank", str(host.rank), "--main_process_ip", main_address]
        # Slurm's MPI support would set the PMI variables.
        variables = os.environ | {"ZHNER_HOST_TIMEOUT": "3", "PMI_SIZE": "2", "PMI_RANK": "1"}
        variables.pop("GLOO_SOCKET_IFNAME", None)
        self._stdout_path, self._stderr_path = (directory / f"{name}-{host.rank}.txt" for name in ("stdout", "stderr"))
        command = [*host.command_prefix, *launcher, "-m", "zhner.bench", "run", *RUN_FLAGS, *run_flags]
        with self._stdout_path.open("wb") as stdout, self._stderr_path.open("wb") as stderr:
            self._process = psutil.Popen(command, cwd=directory, env=variables, stdout=stdout, stderr=stderr)

    def read_stderr(self):
        return self._stderr_path.read_text(encoding="utf-8", errors="replace")

    def wait_until(self, get_value):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := get_value()):
            assert self._process.poll() is None and time.monotonic() < deadline, self.read_stderr()
            time.sleep(0.01)
        return value

    def wait_for_exit(self, expected_status):
        """Return the launcher's stdout."""
        assert self._process.wait(TIMEOUT_SECONDS) == expected_status, self.read_stderr()
        return self._stdout_path.read_text(encoding="utf-8")

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()


@pytest.fixture
def hosts():
    """Two connected hosts whose names resolve to loopback, as on Debian and Ubuntu."""
    hosts = []
    with ExitStack() as stack:
        try:
            for rank in range(2):
                prefix = [*hosts[0].command_prefix, "unshare"] if hosts else ["unshare", "--map-root-user"]
                # `cat` keeps the namespaces alive until its input is closed.
                command = [*prefix, "--net", "--uts", "sh", "-c", "hostname localhost && echo && cat"]
                pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
                process = stack.enter_context(subprocess.Popen(command, encoding="utf-8", **pipes))
                if not process.stdout.readline():
                    raise OSError(process.stderr.read())
                hosts.append(Host(rank, process.pid))
            hosts[0].run_command(f"ip link add name eth0 type veth peer name eth0 netns {hosts[1].pid}")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot create network namespaces with unshare, nsenter and ip: {error}")
        for host, address in zip(hosts, ADDRESSES, strict=True):
            for command in (f"ip address add {address}/24 dev eth0", "ip link set eth0 up", "ip link set lo up"):
                host.run_command(command)
        yield hosts


@contextmanager
def launch_on_hosts(hosts, directories, launcher_flags=(), run_flags=()):
    with ExitStack() as stack:
        launches = []
        for host, directory in zip(hosts, directories, strict=True):
            launches.append(Launch(host, directory, launcher_flags, run_flags))
            stack.callback(launches[-1].kill)
        yield launches


def find_resume_states(directory, seed):
    return list(directory.glob(f"results/local/*/*/.unfinished-seed-{seed}-*/resume/state.safetensors"))


def test_ddp_launch_ends_when_a_host_becomes_unreachable_and_then_resumes(hosts, tmp_path_factory):
    directories = leader_directory, follower_directory = [tmp_path_factory.mktemp("host") for _ in hosts]
    with launch_on_hosts(hosts, directories) as (leader, follower):
        leader.wait_until(lambda: find_resume_states(leader_directory, seed=1))
        hosts[1].run_command("ip link set eth0 down")  # As with a power cut, no connection is closed.
        for launch, peer_rank in ((leader, 1), (follower, 0)):
            launch.wait_for_exit(expected_status=1)
            assert f"error: lost the connection to rank {peer_rank}" in launch.read_stderr()
    assert not read_records(leader_directory)

    hosts[1].run_command("ip link set eth0 up")
    with launch_on_hosts(hosts, directories) as (leader, follower):
        (leaderboard,) = json.loads(leader.wait_for_exit(expected_status=0))
        assert not follower.wait_for_exit(expected_status=0)
    assert "resuming after" in leader.read_stderr()
    assert leaderboard["entries"][0]["setup"]["processes"] == 2
    (record,) = read_records(leader_directory)
    assert [epoch.epoch for epoch in record.history] == list(range(1, EPOCH_COUNT + 1))
    assert len(record.cost.peak_process_memory_bytes) == 2
    assert not (follower_directory / "results").exists()


def test_spread_launch_outlives_a_killed_host_and_then_resumes_its_run(hosts, tmp_path):
    arguments = hosts, [tmp_path, tmp_path], ["--num_processes", "2"]
    with launch_on_hosts(*arguments, ["--spread", "--seeds", "1,2,3"]) as (leader, follower):
        lost_seed = int(follower.wait_until(lambda: re.search(r"sample, seed (\d)", follower.read_stderr()))[1])
        follower.wait_until(lambda: find_resume_states(tmp_path, lost_seed))
        follower.kill()
        leader.wait_for_exit(expected_status=1)
    assert "error: lost the connection to rank 1" in leader.read_stderr()
    assert {record.seed for record in read_records(tmp_path)} == {1, 2, 3} - {lost_seed}

    # With the finished seeds last, each host starts with an unfinished run.
    seeds = [lost_seed, 4, *({1, 2, 3} - {lost_seed})]
    with launch_on_hosts(*arguments, ["--spread", "--seeds", ",".join(map(str, seeds))]) as (leader, follower):
        (leaderboard,) = json.loads(leader.wait_for_exit(expected_status=0))
        assert not follower.wait_for_exit(expected_status=0)
    assert (leader.read_stderr() + follower.read_stderr()).count("resuming after") == 1
    assert leader.read_stderr().count("saved in") == follower.read_stderr().count("saved in") == 1
    assert leaderboard["entries"][0]["seeds"] == [1, 2, 3, 4]
    assert {(record.environment.processes, record.environment.spread) for record in read_records(tmp_path)} == {(1, 2)}
