"""The misclassified texts in the report of a model with text columns."""

import numpy as np
import pandas as pd

from deepjury.evaluation.predictions import Predictions
from deepjury.preprocessing.inputs import Data
from deepjury.preprocessing.schema import Schema, TableSchema
from deepjury.reports.page import Page, format_label

MAX_LISTED_ERRORS, MAX_TEXT_LENGTH = 25, 300


def add_text_table(page: Page, schema: Schema, X: Data, predictions: Predictions) -> None:
    names = [c.name for c in schema.columns if c.kind == "text"] if isinstance(schema, TableSchema) else []
    if not names or not len(row_indices := predictions.select_confident_errors(MAX_LISTED_ERRORS)):
        return
    texts, class_names = schema.parse_rows(X.take(row_indices, axis=0)).texts, np.array(predictions.class_names)
    table = pd.DataFrame(texts, columns=names).map(format_label, max_length=MAX_TEXT_LENGTH)
    for title, indices in {"True": predictions.labels, "Predicted": predictions.predicted_indices}.items():
        table.insert(table.shape[1], title, class_names[indices[row_indices]], allow_duplicates=True)
    page.tables["The most confidently misclassified texts"] = table
