"""What a long call needs of its machine: checkpoints, processes and atomic writes."""
