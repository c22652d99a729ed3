"""The size of a block of networks, and whether a job fits in memory."""

import math

import torch

from deepjury.devices import CPU, get_free_memory
from deepjury.nn.network import Network
from deepjury.training.job import TrainingJob

CACHE_BYTES_PER_THREAD = 48 * 2**20
MAX_NETWORKS_PER_THREAD = 16
MIN_BYTES_PER_THREAD = 2**21


def estimate_network_bytes(job: TrainingJob) -> tuple[int, int]:
    """Return the bytes of one network's stored weights, and of all its tensors during training."""
    config = job.network_config
    network = Network.build_on_meta_device(config, 1, job.factory)
    weight_bytes = 4 * sum(value.numel() for value in network.state_dict().values())
    # Weights, gradients and two moments; about four tensors for each unit, and more with a decoder.
    training_bytes = 4 * weight_bytes + 4 * 4 * job.batch_size * sum(network.layer_widths)
    return weight_bytes * len(config.snapshot_epochs), training_bytes * (3 if config.denoising == "joint" else 1)


def get_worker_thread_count(job: TrainingJob, device: torch.device, network_count: int) -> int:
    """Return how many blocks one process should train at once. It divides PyTorch's thread count."""
    # A custom encoder uses the global generator, and distorted heads share one encoding of the rows.
    if device.type != "cpu" or job.network_config.encoder == "custom" or job.encodes_every_epoch:
        return 1
    # The threads contend for the GIL, so more of them need more arithmetic in each step.
    thread_count, training_bytes = torch.get_num_threads(), estimate_network_bytes(job)[1]
    max_count = min(thread_count, network_count, training_bytes // MIN_BYTES_PER_THREAD)
    return max((count for count in range(1, max_count + 1) if thread_count % count == 0), default=1)


def get_max_block_size(job: TrainingJob, device: torch.device, worker_thread_count: int = 1) -> int:
    training_bytes = estimate_network_bytes(job)[1]
    if job.network_config.encoder == "custom":
        return 1
    if device.type == "cuda":  # a power of two, so that a resumed run has the same blocks
        return min(256, 2 ** int(math.log2(max(1, get_free_memory(device) // (4 * training_bytes)))))
    if job.network_config.encoder == "conv":
        return 1
    # On a CPU, stacking is faster until the block exceeds the cache. Each thread computes whole networks.
    thread_count = torch.get_num_threads() // worker_thread_count
    if job.encodes_every_epoch:  # each block has the fixed cost of encoding all rows
        return 2 * thread_count * MAX_NETWORKS_PER_THREAD
    return thread_count * max(1, min(MAX_NETWORKS_PER_THREAD, CACHE_BYTES_PER_THREAD // training_bytes))


def check_memory(job: TrainingJob, network_count: int, concurrent_count: int, device: torch.device) -> None:
    """Raise if the trained weights, or `concurrent_count` networks in training, do not fit in memory."""
    weight_bytes, training_bytes = estimate_network_bytes(job)
    stored_bytes = 2 * network_count * weight_bytes  # saving the model copies its weights
    working_bytes = concurrent_count * training_bytes
    required = {CPU: stored_bytes}
    required[device] = required.get(device, 0) + working_bytes
    required[device] += job.data.inputs.nbytes if device.type == "cuda" else 0
    for memory_device, required_bytes in required.items():
        if required_bytes > (free_bytes := get_free_memory(memory_device)):
            parameter = "n_members" if stored_bytes > working_bytes else "batch_size"
            raise ValueError(
                f"{network_count:,} networks of this size need about {required_bytes / 1e9:,.1f} GB on the "
                f"{memory_device.type}, and {free_bytes / 1e9:.1f} GB are free; lower {parameter} or "
                "hidden_layer_sizes" + (", or disable split_code" if job.config.split_code else "")
            )
