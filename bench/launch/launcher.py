"""What a launcher, such as `accelerate launch` or `torchrun`, tells the processes that it starts."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from ...corpora.errors import InputError

# The `role` in accelerate_config.yaml, whose `num_processes` is not a device count.
_ALL_DEVICES_ROLE = "zhner-all-devices"
_LAUNCHER_COMMAND = re.compile(r"accelerate(\.exe)?( |-|\.commands\.)launch")


@dataclass(frozen=True, slots=True)
class LauncherEnvironment:
    """This process's position in a launch. The `local_` fields count only the processes on this machine.

    If `uses_all_devices`, those processes divide the machine's devices among them. Otherwise each has one device.
    """

    rank: int
    world_size: int
    local_rank: int
    local_world_size: int
    uses_all_devices: bool

    @classmethod
    def detect(cls) -> Self | None:
        """Read the launcher's environment variables. Return None unless it started several processes."""
        world_size = int(os.environ.get("WORLD_SIZE", "1"))
        if world_size <= 1:
            if read_launcher_flag("num_machines") not in (None, "1"):
                raise InputError(
                    "with --cpu, or without accelerate_config.yaml, the launcher does not connect --num_machines "
                    "machines. Pass it --config_file accelerate_config.yaml, and pass --device cpu to `run`."
                )
            return None
        if "RANK" not in os.environ or "LOCAL_RANK" not in os.environ:
            raise InputError(f"WORLD_SIZE is {world_size}, but no launcher has set RANK and LOCAL_RANK")
        has_default_count = read_launcher_flag("num_processes") is None
        return cls(
            rank=int(os.environ["RANK"]),
            world_size=world_size,
            local_rank=int(os.environ["LOCAL_RANK"]),
            local_world_size=int(os.environ.get("LOCAL_WORLD_SIZE", world_size)),
            uses_all_devices=has_default_count and os.environ.get("ROLE_NAME") == _ALL_DEVICES_ROLE,
        )

    @property
    def is_single_machine(self) -> bool:
        return self.local_world_size == self.world_size

    def select_devices(self, machine_device_count: int) -> range:
        """Return the indices of this process's share of the machine's devices. Local rank 0 always gets device 0."""
        start, stop = (
            -(-local_rank * machine_device_count // self.local_world_size)
            for local_rank in (self.local_rank, self.local_rank + 1)
        )
        return range(start, stop)


def read_launcher_flag(name: str) -> str | None:
    """Return the value of `--name` on the command line of the `accelerate launch` above this process, if any.

    The launcher accepts flags that it does not export, such as `gradient_accumulation_steps`.
    """
    if "ACCELERATE_DYNAMO_BACKEND" not in os.environ:  # The launcher always exports it.
        return None
    import psutil

    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):
            command = ancestor.cmdline()
            if _LAUNCHER_COMMAND.search(" ".join(command)):
                words = [part for word in command for part in word.split("=", 1)]
                return {flag.replace("-", "_"): value for flag, value in pairwise(words)}.get(f"__{name}")
    return None
