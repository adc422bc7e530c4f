"""The command `poprun`, which becomes an mpirun that starts the instances on this computer."""

import argparse
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import ipusim

_WITHOUT_VALUES = ("--help", "--verbose", "--version")
# These are about a pod's hosts, partitions and caches. Each takes a value.
_WITHOUT_EFFECT = """--host --executable-cache-path --numa-aware --offline-mode --process-placement
    --remove-partition --reset-partition --sync-type --update-partition --vipu-allocation --vipu-cluster
    --vipu-partition --vipu-server-host --vipu-server-port --vipu-server-timeout""".split()  # noqa: SIM905
# The user's own variables win over these, and so does --mca.
_MPI_DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",  # shared memory
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers often forbid the others
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_oob_tcp_if_include": "127.0.0.0/8",
    "OMPI_MCA_plm": "isolated",  # which needs no ssh
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but got '{text}'")
    return int(text)


def _indices(text: str) -> list[int]:
    if not all(item.isdecimal() for item in text.split(",")):
        raise argparse.ArgumentTypeError(f"expected numbers such as 0 or 0,2, but got '{text}'")
    return [int(item) for item in text.split(",")]


def _switch(text: str) -> bool:
    if text.lower() not in ("yes", "true", "on", "1", "no", "false", "off", "0"):
        raise argparse.ArgumentTypeError(f"expected yes or no, but got '{text}'")
    return text.lower() in ("yes", "true", "on", "1")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "poprun",
        usage="poprun [OPTIONS] COMMAND [ARGUMENTS]",
        description="Runs several instances of a command on this computer. They share the replicas.",
        epilog=f"These take a value, and have no effect: {' '.join(_WITHOUT_EFFECT)}",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--num-instances", type=_count, default=1, metavar="N", help="processes (default: 1)")
    add("--num-replicas", type=_count, metavar="N", help="over all instances (default: one for each)")
    add("--ipus-per-replica", type=_count, default=1, metavar="N", help="(default: 1)")
    add(
        "--num-ilds",
        type=_count,
        metavar="N",
        help="link domains, joined by gateways (default: as the target)",
    )
    add("--only-output-from-instance", type=_indices, action="extend", metavar="N,...", help="drop the rest")
    add("--tag-output", type=_switch, default=True, metavar="yes|no", help="label each line (default: yes)")
    add("--print-topology", type=_switch, metavar="yes|no", help="list each instance's replicas")
    for flag in ("--mpi-global-args", "--mpi-local-args"):
        add(flag, type=shlex.split, action="extend", default=[], metavar="ARGS", help="go to mpirun")
    add("-v", "--verbose", action="count", help="print the topology and mpirun's command line")
    add("--version", action="version", version=f"poprun (ipusim) {ipusim.__version__}")
    for flag in _WITHOUT_EFFECT:
        add(flag, dest=flag, help=argparse.SUPPRESS)
    return parser


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our flags and the command. Each flag is joined to its value, which may look like another flag."""
    flags, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        flag = rest.pop(0)
        if flag == "--":
            break
        flag = "--host" if flag == "-H" else flag
        takes_next = flag.startswith("--") and "=" not in flag and flag not in _WITHOUT_VALUES
        flags.append(f"{flag}={rest.pop(0)}" if takes_next and rest else flag)
    return flags, rest


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    flags, command = _split(words)
    job = parser.parse_args(flags)
    job.command, job.num_replicas = command, job.num_replicas or job.num_instances
    if not command:
        parser.error("there is no command to run")
    if job.num_replicas % job.num_instances:
        parser.error(f"{job.num_instances} instances cannot share {job.num_replicas} replicas equally")
    if job.num_instances % (job.num_ilds or 1):
        parser.error(f"{job.num_ilds} link domains cannot share {job.num_instances} instances equally")
    if max(job.only_output_from_instance or [0]) >= job.num_instances:
        parser.error(f"--only-output-from-instance: the instances are 0 to {job.num_instances - 1}")
    job.local_replicas = job.num_replicas // job.num_instances
    return job


def _say(message: str) -> None:
    print(f"poprun: {message}", file=sys.stderr, flush=True)


def _target_options(job: argparse.Namespace) -> str:
    domain_ipus = job.num_replicas * job.ipus_per_replica // job.num_ilds
    try:
        given = json.loads(os.environ.get("POPLAR_TARGET_OPTIONS") or "{}")
        return json.dumps(given | {"ipuLinkDomainSize": str(domain_ipus)})
    except (ValueError, TypeError):
        sys.exit("poprun: POPLAR_TARGET_OPTIONS must be a JSON object")


def _environment(job: argparse.Namespace, mpirun: Path) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    defaults = dict(_MPI_DEFAULTS)
    if job.num_instances > 1:
        defaults["IPUSIM_THREADS"] = str(max(cores // job.num_instances, 1))
    # The library that goes with this mpirun may be where the loader does not look, as with conda or Homebrew.
    for name in ("libmpi.so.40", "libmpi.40.dylib"):
        if (library := mpirun.resolve().parents[1] / "lib" / name).exists():
            defaults["IPUSIM_MPI_LIBRARY"] = str(library)
    settings = {
        "POPDIST_NUM_IPUS_PER_REPLICA": str(job.ipus_per_replica),
        "POPDIST_NUM_LOCAL_REPLICAS": str(job.local_replicas),
        "POPDIST_NUM_TOTAL_REPLICAS": str(job.num_replicas),
        "POPDIST_UNIFORM_REPLICAS_PER_INSTANCE": "1",
    }
    if job.num_ilds:
        settings["POPLAR_TARGET_OPTIONS"] = _target_options(job)
    return defaults | dict(os.environ) | settings


def _instance_script(job: argparse.Namespace) -> str:
    """The command is inside it, where mpirun cannot take any of its arguments for its own."""
    steps = [
        f"export POPDIST_REPLICA_INDEX_OFFSET=$((OMPI_COMM_WORLD_RANK * {job.local_replicas}))",
        "export POPDIST_LOCAL_INSTANCE_INDEX=$OMPI_COMM_WORLD_LOCAL_RANK IPUSIM_INSTANCE_PID=$$",
    ]
    if heard := "|".join(map(str, job.only_output_from_instance or ())):
        steps.append(f"case $OMPI_COMM_WORLD_RANK in {heard}) ;; *) exec >/dev/null 2>&1 ;; esac")
    return "; ".join([*steps, f"exec {shlex.join(job.command)}"])


def _print_topology(job: argparse.Namespace) -> None:
    for index in range(job.num_instances):
        first, end = index * job.local_replicas, (index + 1) * job.local_replicas
        domain = f", link domain {index * job.num_ilds // job.num_instances}" if job.num_ilds else ""
        ipus = f"IPUs {first * job.ipus_per_replica}-{end * job.ipus_per_replica - 1}"
        _say(f"instance {index}: replicas {first}-{end - 1}, {ipus}{domain}")


def main() -> NoReturn:
    job = _parse(sys.argv[1:])
    mpirun = shutil.which("mpirun")
    if not mpirun:
        sys.exit(
            "poprun: mpirun is not on PATH. Install openmpi-bin (Debian, Ubuntu) or openmpi (conda-forge)"
        )
    if not shutil.which(job.command[0]):
        sys.exit(f"poprun: '{job.command[0]}' is not a program that can be run")
    if idle := [flag for flag in _WITHOUT_EFFECT if vars(job)[flag] is not None]:
        _say(f"every instance runs on this computer, so these have no effect: {' '.join(idle)}")
    # Called by its path, mpirun would put its own folder first on PATH, ahead of any virtual environment.
    words = ["mpirun", *["--tag-output"] * job.tag_output, *job.mpi_global_args, *job.mpi_local_args]
    words += ["-n", str(job.num_instances), "/bin/sh", "-c", _instance_script(job)]
    if job.verbose or job.print_topology:
        _print_topology(job)
    if job.verbose:
        _say(shlex.join(words))
    os.execve(mpirun, words, _environment(job, Path(mpirun)))


if __name__ == "__main__":
    main()
