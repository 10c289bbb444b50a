# One file for a CPU, one GPU or many. A launch uses every GPU of each machine, or every core where there is none.
# MULTI_GPU is right on a CPU too: it is the setting that makes Accelerate start more than one process.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
# Not a device count: these processes divide the devices among them, and start a worker for each. Accelerate fails on
# "auto" together with --cpu or --num_machines. With --num_processes on the command line, each has one device instead.
num_processes: 2
num_machines: 1
machine_rank: 0
gpu_ids: all
# zhner chooses the precision for the hardware; `run --precision` overrides it.
mixed_precision: "no"
use_cpu: false
# Accelerate has no keys for these two options of torchrun, but passes on the entries of this mapping. MPI is not used.
mpirun_config:
  # Tells zhner to use every device. Remove it to make `num_processes` the device count.
  role: zhner-all-devices
  # The seconds from SIGTERM to SIGKILL. zhner allows a run 300 to save its state.
  shutdown_timeout: 330
