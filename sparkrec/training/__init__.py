"""One training loop, run inside Spark tasks, alone or through Horovod or torch.distributed."""
