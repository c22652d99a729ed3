"""What a study compares: its designs, their grids, and the ensemble sizes. A TOML file can specify them."""

import itertools
import tomllib
from collections.abc import Mapping
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from deepjury.config.presets import expand_parameters, merge_parameters
from deepjury.config.schema import PositiveInt, shorten_validation_errors

PAPER_NAMES = ("2015", "2018", "open-questions")
MAX_ONE_VS_ONE_CLASSES = 40

ScoreName = Literal["error", "log_loss"]


class Design(BaseModel):
    """One row of a study. Keys other than these fields are parameters of `JuryClassifier`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Parameter values to select from on validation rows. Each combination, or setting, gets a pool."""
    single: bool = False
    """Score single networks of this design, and no ensembles."""
    pool: PositiveInt | None = None
    """The number of members in this design's pools; by default the study's."""
    published: dict[str, float] = {}
    """Test errors in %, by the name of the data set."""
    published_cells: dict[str, list[list[float]]] = {}
    """"validation" and "test" errors in %, with a row for each size and a column for each grid value."""

    def expand_grid(self) -> list[dict[str, Any]]:
        combinations = itertools.product(*self.grid.values())
        return [expand_parameters(dict(zip(self.grid, values, strict=True))) for values in combinations]


class Protocol(BaseModel):
    """The first design is the baseline: one member of it is "a single network", and several are "reseeding"."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    design: Annotated[list[Design], Field(min_length=1)]
    base: dict[str, Any] = {}
    """Parameters that all designs start from."""
    base_on: dict[str, dict[str, Any]] = {}
    """Overrides of `base`, by the name of the data set."""
    pool: PositiveInt = 8
    """The number of members in each pool."""
    single_pool: PositiveInt = 3
    """The number of members in the pool of a `single` design."""
    sizes: list[PositiveInt] = []
    """The ensemble sizes; by default the powers of two below `pool`, and `pool`."""
    draws: PositiveInt = 10
    """The number of random ensembles of each size."""
    max_rows: PositiveInt | None = None
    """The maximum number of training rows."""
    score: ScoreName | Literal["auto"] = "auto"
    """What selects and compares the designs. `"auto"` is log loss for imbalanced classes, and otherwise error."""
    default_ensemble: bool = True
    """Add a row for the default ensemble, if it has several member groups on this data."""
    title: str = "Does diversity help?"
    note: str = ""
    """Text to append to the description of the method."""
    data: list[str] = []
    """The named data sets on which `deepjury reproduce` runs the study."""

    def model_post_init(self, context: Any) -> None:
        if self.sizes and max(self.sizes) > self.pool:
            raise ValueError(f"a pool of {self.pool} cannot give an ensemble of {max(self.sizes)}")
        names = [design.name for design in self.design]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"design names must be unique; got {duplicates[0]!r} twice")

    def apply_dataset_overrides(self, data_name: str) -> "Protocol":
        return self.model_copy(update={"base": merge_parameters(self.base, self.base_on.get(data_name, {}))})

    def resize_pools(self, member_count: Any) -> "Protocol":
        if not isinstance(member_count, int) or member_count < 1:
            raise ValueError(f"n_members is the size of each pool, an integer from 1; got {member_count!r}")
        sizes = [size for size in self.sizes if size <= member_count]
        designs = [design if design.single else design.model_copy(update={"pool": None}) for design in self.design]
        return self.model_copy(update={"pool": member_count, "sizes": sizes, "design": designs})

    def get_pool_size(self, design: Design) -> int:
        return design.pool or (self.single_pool if design.single else self.pool)

    def get_sizes(self, design: Design) -> list[int]:
        pool_size = self.get_pool_size(design)
        sizes = self.sizes or [*(2**exponent for exponent in range(pool_size.bit_length())), pool_size]
        return [1] if design.single else sorted({1, *(min(size, pool_size) for size in sizes)})

    def build_base_parameters(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return merge_parameters(expand_parameters(self.base), overrides)

    def build_parameters(
        self, design: Design, setting: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the parameters of one pool. The caller's `overrides` change the base, not the design.

        `n_members` is always set, which selects a single group of networks.
        """
        layers = (expand_parameters(design.model_extra or {}), setting)
        parameters = reduce(merge_parameters, layers, self.build_base_parameters(overrides))
        return parameters | {"n_members": self.get_pool_size(design)}


def build_default_protocol(class_count: int, has_images: bool) -> Protocol:
    """Compare every diversity method that applies to the data with plain reseeding."""
    switch_rates = [rate for rate in (0.1, 0.2, 0.3, 0.4) if rate < 1 - 1 / class_count]
    codes = {"one-vs-one": "ovo"} if class_count <= MAX_ONE_VS_ONE_CLASSES else {}
    codes |= {"one-vs-rest": "ovr", "error-correcting code": "ecoc"}
    designs: list[dict[str, Any]] = [
        {"name": "plain reseeding"},
        {"name": "bagging", "grid": {"bootstrap": [0.6, 0.8, 1.0, 1.2]}},
        {"name": "label switching", "grid": {"switch_rate": switch_rates}},
        # With two classes, every code is the same dichotomy.
        *({"name": name, "code": code} for name, code in codes.items() if class_count > 2),
        {"name": "emphasis", "emphasis": "auto"},
        *([{"name": "distortion", "distortion": "elastic"}] if has_images else []),
    ]
    # Without folds and distortion, the baseline's members differ only in their seeds.
    base = {"distortion": "none", "recipe": {"folds": "none"}}
    return _validate_protocol({"design": designs, "base": base}, "the study")


def read_protocol(path: Path) -> Protocol:
    try:
        return _validate_protocol(tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def load_paper_protocol(name: str, scale: str) -> Protocol:
    """Return a stored study. Its `[quick]` table holds the overrides of that scale."""
    if name not in PAPER_NAMES or scale not in ("quick", "full"):
        raise ValueError(
            f"the stored studies are {', '.join(PAPER_NAMES)}, each at the scale quick or full; "
            f"got {name!r} at {scale!r}"
        )
    table = tomllib.loads(files("deepjury.studies").joinpath("papers", f"{name}.toml").read_text(encoding="utf-8"))
    quick_overrides = table.pop("quick")
    return _validate_protocol(merge_parameters(table, quick_overrides) if scale == "quick" else table, name)


def _validate_protocol(table: Mapping[str, Any], source_name: str) -> Protocol:
    with shorten_validation_errors(f"{source_name}: "):
        return Protocol.model_validate(table)
