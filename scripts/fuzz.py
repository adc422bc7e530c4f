"""Fuzzes each reader in turn, and stops at the first finding. Inputs are kept in build/fuzz/runs/READER."""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from fuzz_seeds import SEEDERS

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/fuzz"
READERS = (*SEEDERS, "exported")
# An absurd size is then an error that the reader must handle, as it is without the sanitizer.
SANITIZERS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def prepare(reader: str, corpus: Path, scratch: Path) -> list[str]:
    """Returns the command."""
    if reader == "exported":
        return [sys.executable, str(ROOT / "tests/fuzz/exported.py")]
    subprocess.run(["make", "-s", "-C", BUILD, f"tests/fuzz/{reader}"], check=True)
    if not any(corpus.iterdir()):
        for number, seed in enumerate(SEEDERS[reader](scratch)):
            (corpus / f"seed{number}").write_bytes(seed)
    # Clang 14's runtimes crash at random where the kernel randomises more than 28 address bits.
    return ["setarch", os.uname().machine, "-R", str(BUILD / "tests/fuzz" / reader)]


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(reader: str, seconds: int, flags: list[str]) -> bool:
    folder = BUILD / "runs" / reader
    corpus, scratch, log = folder / "corpus", folder / "scratch", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(exist_ok=True)
    command = prepare(reader, corpus, scratch)
    command += [f"-max_total_time={seconds}", "-timeout=30", "-rss_limit_mb=3000", "-malloc_limit_mb=3000"]
    command += ["-print_final_stats=1", f"-artifact_prefix={folder}/", *flags, str(corpus)]
    start, start_cpu = time.monotonic(), children_cpu_seconds()
    with log.open("w") as file:
        code = subprocess.call(command, cwd=scratch, env=os.environ | SANITIZERS, stdout=file, stderr=file)
    text = log.read_text(errors="replace")
    runs = max(map(int, re.findall(r"number_of_executed_units: (\d+)", text)), default=0)
    edges = max(map(int, re.findall(r" cov: (\d+)", text)), default=0)
    print(
        f"{reader}: {time.monotonic() - start:.0f} s, {children_cpu_seconds() - start_cpu:.0f} s of CPU, "
        f"{runs:,} inputs, {edges:,} edges: {f'FAILED, see {log}' if code else 'nothing found'}",
        flush=True,
    )
    return code == 0


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/fuzz", description=__doc__, epilog="libFuzzer gets -flag=N."
    )
    parser.add_argument(
        "readers", nargs="*", metavar="READER", help=f"of {', '.join(READERS)} (default: all)"
    )
    parser.add_argument("--seconds", type=int, default=600, help="for each reader (default: 600)")
    arguments, flags = parser.parse_known_args()
    if unknown := set(arguments.readers) - set(READERS):
        parser.error(f"there is no reader {min(unknown)}")
    sys.exit(not all(fuzz(reader, arguments.seconds, flags) for reader in arguments.readers or READERS))


if __name__ == "__main__":
    main()
