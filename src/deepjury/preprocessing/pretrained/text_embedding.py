"""The sentence embeddings of text columns."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.pretrained.backbone import Backbone
from deepjury.preprocessing.pretrained.embedding import EmbeddingPreprocessor
from deepjury.preprocessing.pretrained.files import POOLING_FILE, TOKENIZER_FILE
from deepjury.preprocessing.rows import ParsedRows

MAX_TOKENS, MAX_CHARACTERS_PER_TOKEN = 256, 16
BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}


class TextEmbeddingPreprocessor(EmbeddingPreprocessor):
    """For the first `max_tokens` of each text: the pooled last layer, and the mean of the middle layer."""

    view = "text_embedding"
    chunk_size = 2048
    timing_sample_size = 128

    max_tokens: int = MAX_TOKENS
    uses_class_token: bool = False

    @classmethod
    def fit(cls, data: LabelledRows) -> Self:
        assert data.rows.texts is not None and data.content and data.content.text_backbone
        fields = cls.read_backbone_fields(data.content.text_backbone, "text_backbone")
        self = cls(**fields, column_count=data.rows.texts.shape[1])
        position_count = getattr(self.backbone.load_module().config, "max_position_embeddings", MAX_TOKENS + 2)
        self.max_tokens = min(MAX_TOKENS, position_count - 2)  # RoBERTa reserves two positions
        self.uses_class_token = bool(self.backbone.read_json(POOLING_FILE).get("pooling_mode_cls_token"))
        self.fit_width("text")
        return self

    def get_cells(self, rows: ParsedRows) -> np.ndarray:
        assert rows.texts is not None
        return np.frompyfunc(lambda text: text[: MAX_CHARACTERS_PER_TOKEN * self.max_tokens], 1, 1)(rows.texts)

    def embed_batches(self, cells: Sequence[str], device: torch.device) -> Iterator[tuple[Sequence[int], Tensor]]:
        """Texts of similar length share a batch, so there is little padding."""
        encodings = _load_tokenizer(self.backbone, self.max_tokens).encode_batch(list(cells))
        token_ids = [encoding.ids or [0] for encoding in encodings]
        order = sorted(range(len(cells)), key=lambda index: -len(token_ids[index]))
        module, start = self.backbone.load_module(device), 0
        while start < len(order):
            indices = order[start : start + BATCH_TOKENS[device.type] // len(token_ids[order[start]])]
            ids = pad_sequence([torch.tensor(token_ids[i]) for i in indices], True, -1).to(device)
            mask = ids >= 0
            layers = module(input_ids=ids * mask, attention_mask=mask.long(), output_hidden_states=True).hidden_states
            middle, last = ((layers[index].float() * mask[..., None]).sum(1) for index in (len(layers) // 2, -1))
            pooled = [layers[-1][:, 0].float() if self.uses_class_token else last, middle]
            yield indices, torch.cat([functional.normalize(values) for values in pooled], 1)
            start += len(indices)

    def compute_view(self, numbers: Tensor, codes: Tensor) -> Tensor:
        raise NotImplementedError("a tokenizer has no ONNX graph")


@lru_cache(maxsize=4)
def _load_tokenizer(backbone: Backbone, max_tokens: int) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(backbone.read_text(TOKENIZER_FILE))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer
