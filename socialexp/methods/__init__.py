"""The training methods. Each builds a chain of stages; none imports another."""
