"""The scikit-learn tags that both estimators share."""

from sklearn.utils import Tags


def allow_all_inputs(tags: Tags) -> Tags:
    inputs = tags.input_tags
    inputs.allow_nan = inputs.sparse = inputs.string = inputs.three_d_array = True
    return tags
