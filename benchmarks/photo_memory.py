"""The peak memory of `deepjury fit` on 1,000 and on 10,000 JPEG files of 2,000 × 1,500 pixels.

    python benchmarks/photo_memory.py

The backbone is tiny and has random weights, so the embeddings take under 4 MB and the rest is what is measured.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

FILE_COUNTS, IMAGE_SIZE, DISTINCT_IMAGE_COUNT = (1000, 10_000), (2000, 1500), 20
#: This runs in a child process, as a process's peak memory starts from that of its parent.
BUILD_BACKBONE = """
import sys, transformers
sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 56}
transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(sys.argv[1])
"""


def write_photographs(directory: Path, file_count: int) -> None:
    """A different trailer makes each file distinct, so that each is decoded and embedded."""
    rng = np.random.default_rng(0)
    for image_index in range(DISTINCT_IMAGE_COUNT):
        content, class_directory = io.BytesIO(), directory / str(image_index % 2)
        Image.fromarray(rng.integers(256, size=(3, 4, 3), dtype=np.uint8)).resize(IMAGE_SIZE).save(content, "JPEG")
        class_directory.mkdir(parents=True, exist_ok=True)
        for index in range(image_index, file_count, DISTINCT_IMAGE_COUNT):
            (class_directory / f"{index}.jpg").write_bytes(content.getvalue() + str(index).encode())


def measure_peak_megabytes(arguments: list[str]) -> float:
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ), 0)
    if status:
        raise SystemExit(f"the fit ended with the wait status {status}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        subprocess.run([sys.executable, "-c", BUILD_BACKBONE, f"{root}/backbone"], check=True)
        for count in FILE_COUNTS:
            write_photographs(Path(root, str(count)), count)
            command = ["-m", "deepjury", "fit", f"{root}/{count}", "--backbone", f"{root}/backbone"]
            print(f"{count:,} files: {measure_peak_megabytes([*command, '-o', f'{root}/model.jury']):,.0f} MB")
