"""The preprocessors, by the name of their view."""

from deepjury.preprocessing.base import Preprocessor
from deepjury.preprocessing.image import ImagePreprocessor
from deepjury.preprocessing.ngrams import NgramPreprocessor, ProjectedNgramPreprocessor
from deepjury.preprocessing.pretrained.image_embedding import ImageEmbeddingPreprocessor
from deepjury.preprocessing.pretrained.text_embedding import TextEmbeddingPreprocessor
from deepjury.preprocessing.sparse import SparsePreprocessor
from deepjury.preprocessing.tabular import TabularPreprocessor, UnscaledPreprocessor
from deepjury.preprocessing.target_encoding import TargetEncodingPreprocessor

_TYPES: tuple[type[Preprocessor], ...] = (
    ImageEmbeddingPreprocessor,
    ImagePreprocessor,
    NgramPreprocessor,
    ProjectedNgramPreprocessor,
    SparsePreprocessor,
    TabularPreprocessor,
    TargetEncodingPreprocessor,
    TextEmbeddingPreprocessor,
    UnscaledPreprocessor,
)
PREPROCESSOR_TYPES = {preprocessor_type.view: preprocessor_type for preprocessor_type in _TYPES}

#: The label-independent view that a network takes, by the kind of schema.
NETWORK_VIEWS = {"pixels": "pixels", "table": "scaled", "sparse": "sparse"}
