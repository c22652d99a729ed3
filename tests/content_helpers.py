"""Tiny backbones with random weights, and seeded texts and photographs."""

import string

import numpy as np
import pandas as pd
import torch
from PIL import Image

TOPIC_WORDS = {"billing": ("invoice", "refund", "charged"), "delivery": ("parcel", "courier", "late")}
FILLER_WORDS = ("please", "help", "my", "the", "today", "again", "order", "why", "is", "thanks", "hello", "issue")
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def build_backbone(directory, kind):
    """Save a model of `kind`, which is "text", "transformer" or "conv", in `directory`."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    words = ["[UNK]", *FILLER_WORDS, *(word for words in TOPIC_WORDS.values() for word in words), *string.digits]
    config = {
        "text": transformers.BertConfig(
            vocab_size=len(words), max_position_embeddings=34, intermediate_size=32, **sizes
        ),
        "transformer": transformers.Dinov2Config(image_size=28, patch_size=14, **sizes),
        "conv": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], image_size=32),
    }[kind]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(directory)
    if kind == "text":
        tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(directory / "tokenizer.json"))
    return directory


def make_messages(row_count, seed=0):
    """Return texts in which one word shows the topic, and the topics."""
    rng = np.random.default_rng(seed)
    labels = np.resize(list(TOPIC_WORDS), row_count)
    words = (rng.permutation([*rng.choice(FILLER_WORDS, 4), rng.choice(TOPIC_WORDS[label])]) for label in labels)
    return [" ".join(text) for text in words], labels


def make_photographs(row_count, size=(72, 96), seed=0):
    """Return noisy (row, height, width, 3) images of one colour each, and the colours."""
    labels = np.resize(list(COLOURS), row_count)
    noise = np.random.default_rng(seed).integers(-40, 40, (row_count, *size, 3))
    return (np.array([COLOURS[label] for label in labels])[:, None, None] + noise).astype(np.uint8), labels


def write_photographs(directory, row_count):
    """Write files of different sizes to a subdirectory for each class. Return their relative paths and labels."""
    images, labels = make_photographs(row_count)
    paths = [f"{label}/{index}.png" for index, label in enumerate(labels)]
    for index, (image, path) in enumerate(zip(images, paths, strict=True)):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[: 72 - index % 5, : 96 - 7 * (index % 4)]).save(directory / path)
    return pd.DataFrame({"photo": paths, "label": labels})
