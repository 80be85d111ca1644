"""Runs steps on a GPU, through CUDA or WebGPU."""
