"""Frozen pretrained backbones, and the views of texts and photographs that they compute."""
