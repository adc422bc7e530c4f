"""Runs ResNet-50, pipelined over 4 simulated IPUs, with the ipusim command."""

import shlex
import subprocess
import sys
import tempfile

import numpy as np
import onnx

import models

ITERATIONS = 32


def main() -> int:
    path = models.light_path("resnet50")
    name = models.input_name(onnx.load(path))
    with tempfile.NamedTemporaryFile(prefix="images-", suffix=".npy") as images:
        np.save(images, np.stack([models.image(seed) for seed in range(ITERATIONS)]))
        images.flush()
        command = ["ipusim", "run", str(path), "--input", f"{name}={images.name}"]
        command += ["--ipus", "4", "--iterations", str(ITERATIONS), *sys.argv[1:]]
        print(f"$ {shlex.join(command)}", file=sys.stderr)
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
