"""Export of an ensemble as one ONNX graph, traced from the code that predicts."""

import json
import logging
import os
import shlex
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from deepjury.config.options import VotingOptions
from deepjury.ensemble.ensemble import Ensemble
from deepjury.io.files import write_atomically
from deepjury.preprocessing.columns import Column, encode_dates
from deepjury.preprocessing.photos import PhotoSchema
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.schema import TableSchema

if TYPE_CHECKING:
    from onnx import ModelProto

MAX_FILE_BYTES = 2 * 10**9  # a limit of protocol buffers
OUTPUT_NAMES = ("probabilities", "prediction")


class _InferenceGraph(nn.Module):
    """Maps one array of rows, or one array for each of `columns`, to probabilities and class indices."""

    def __init__(self, ensemble: Ensemble, options: VotingOptions) -> None:
        super().__init__()
        self.ensemble, self.options, schema = ensemble, options, ensemble.schema
        self.columns: list[Column] = []
        if isinstance(schema, TableSchema) and (
            schema.named or any(c.kind in ("date", "category") for c in schema.columns)
        ):
            self.columns = [column for column in schema.columns if column.is_used]

    def make_examples(self, row_count: int) -> list[Tensor]:
        schema = self.ensemble.schema
        if not self.columns:
            return [
                torch.zeros(
                    row_count,
                    *schema.shape,
                    dtype=torch.float32 if isinstance(schema, PixelSchema | PhotoSchema) else torch.float64,
                )
            ]
        return [torch.zeros(row_count, dtype=torch.int64 if c.categories else torch.float64) for c in self.columns]

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        probabilities = self.ensemble.trace_outputs(*self._parse_inputs(inputs), self.options).compute_probabilities()
        return probabilities, self.ensemble.decision_rule.select_classes(probabilities)

    def _parse_inputs(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the fields of `ParsedRows`."""
        schema, row_count = self.ensemble.schema, inputs[0].shape[0]
        numbers, codes = [], []
        if isinstance(schema, PixelSchema):
            numbers = [inputs[0].nan_to_num(schema.range[0], schema.range[1], schema.range[0])]
        elif isinstance(schema, PhotoSchema):
            low, high = schema.value_range
            numbers = [(inputs[0].nan_to_num(low).clamp(low, high) - low) / (high - low)]
        elif not isinstance(schema, TableSchema):
            numbers = [inputs[0].nan_to_num(0, 0, 0)]
        elif not self.columns:
            numbers = [inputs[0][:, [index for index, column in enumerate(schema.columns) if column.is_used]]]
        for column, values in zip(self.columns, inputs, strict=False):
            if column.categories:
                codes.append(values[:, None])
            else:
                numbers.append(encode_dates(values) if column.kind == "date" else values[:, None])
        return (
            torch.cat(numbers, 1) if numbers else torch.zeros(row_count, 0, dtype=torch.float64),
            torch.cat(codes, 1) if codes else torch.zeros(row_count, 0, dtype=torch.int64),
        )


def write_onnx(path: str | os.PathLike[str], ensemble: Ensemble, options: VotingOptions, classes: np.ndarray) -> None:
    if not find_spec("onnxscript"):
        raise ValueError("export needs ONNX: install deepjury with its [onnx] extra")
    for column in ensemble.schema.columns if isinstance(ensemble.schema, TableSchema) else ():
        if column.kind in ("text", "image"):
            raise ValueError(
                f"ONNX cannot take the {column.kind} column {column.name!r}; to export, fit again without it "
                f"(--ignore {shlex.quote(column.name)})"
            )
    parts = [*ensemble.groups, *ensemble.preprocessors.values()]
    if (size := sum(value.nbytes for part in parts for value in part.tensors.values())) > MAX_FILE_BYTES:  # type: ignore[attr-defined]
        raise ValueError(f"the weights take {size / 1e9:.1f} GB, and an ONNX file holds 2; distill the model")
    graph = _InferenceGraph(ensemble, options).eval()
    names = [column.name for column in graph.columns] or ["X"]
    if reserved := [name for name in names if name in ("", *OUTPUT_NAMES)]:
        raise ValueError(f"a column named {reserved[0]!r} cannot be an input in ONNX; rename it and fit again")
    model = _trace_graph(graph)
    _name_inputs(model, names, graph.columns)
    _name_outputs(model, classes)
    _add_metadata(model, classes, graph.columns)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _trace_graph(graph: _InferenceGraph) -> "ModelProto":
    """Return the ONNX model, with a prefix on all its names, so that none can equal a column name."""
    from onnx.compose import add_prefix

    graph(graph.make_examples(1))  # fills the caches of modules and tensors, which must not be built while tracing
    examples, row_dimension = graph.make_examples(3), torch.export.Dim("rows")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it would list the operators of absent packages
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph, (examples,), dynamic_shapes=([{0: row_dimension}] * len(examples),), verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(f"PyTorch cannot export this model as ONNX: {cause}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this installation
    return add_prefix(model, "deepjury/")


def _name_inputs(model: "ModelProto", names: list[str], columns: list[Column]) -> None:
    """Connect each traced input to one with the user's name. Text is mapped to category indices."""
    from onnx import TensorProto, helper

    for index, (traced, name) in enumerate(zip(model.graph.input, names, strict=True)):
        node = helper.make_node("Identity", [name], [traced.name])
        if categories := columns and columns[index].categories:
            mapping: dict[str, Any] = {"keys_strings": categories, "values_int64s": range(len(categories))}
            node = helper.make_node(
                "LabelEncoder", [name], [traced.name], domain="ai.onnx.ml", default_int64=-1, **mapping
            )
            traced.type.tensor_type.elem_type = TensorProto.STRING
        model.graph.node.insert(0, node)
        traced.name = name
    if any(column.categories for column in columns):
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))


def _name_outputs(model: "ModelProto", classes: np.ndarray) -> None:
    """Rename the probabilities, and map the class indices to labels."""
    from onnx import helper, numpy_helper

    graph, (probabilities, prediction) = model.graph, OUTPUT_NAMES
    labels = numpy_helper.from_array(classes, "deepjury/classes")
    graph.initializer.append(labels)
    graph.node.append(helper.make_node("Identity", [graph.output[0].name], [probabilities]))
    graph.node.append(helper.make_node("Gather", [labels.name, graph.output.pop().name], [prediction]))
    graph.output[0].name = probabilities
    graph.output.append(helper.make_tensor_value_info(prediction, labels.data_type, ["rows"]))


def _add_metadata(model: "ModelProto", classes: np.ndarray, columns: list[Column]) -> None:
    from onnx.helper import set_model_props

    categories = {column.name: column.categories for column in columns if column.categories}
    set_model_props(model, {"classes": json.dumps(classes.tolist()), "categories": json.dumps(categories)})
