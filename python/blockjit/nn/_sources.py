"""Which of a model's tensors each stored one belongs to, by transformers' own renaming."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
)

from ._stored import Stored


@dataclass(frozen=True)
class Source:
    stored: Stored
    converter: WeightConverter | None = None
    """What rearranges it, as by stacking experts. None if it is only renamed."""
    part: int = 0
    """Its place among the kinds of tensor that the converter joins: 0 for gate, and 1 for up."""
    expert: int | None = None
    """Its number, if the converter stacks numbered tensors."""

    def name_of_expert(self, expert: int) -> str:
        before, _, after = self.stored.name.rpartition(f".{self.expert}.")
        return f"{before}.{expert}.{after}"


def find_sources(
    model: PreTrainedModel, tensors: Iterable[Stored], transforms: list[Any] | None = None
) -> dict[str, list[Source]]:
    """By the names that they would have in the model, whether or not it has such tensors.

    `transforms` are transformers' renamings and conversions, and by default the model's own.
    """
    # They remember what they have matched, so those of the caller are left as they are.
    transforms = (
        get_model_conversion_mapping(model) if transforms is None else copy.deepcopy(transforms)
    )
    renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, WeightConverter)]
    by_pattern = {pattern: each for each in converters for pattern in each.source_patterns}
    own, prefix = model.state_dict(), model.base_model_prefix

    sources: dict[str, list[Source]] = defaultdict(list)
    # Some renamings depend on what came before, so the order is that of transformers' loader.
    for stored in sorted(tensors, key=lambda each: dot_natural_key(each.name)):
        target, pattern = rename_source_key(stored.name, renamings, converters, prefix, own)
        if target not in own and stored.name in own:
            target, pattern = stored.name, None
        if pattern is None:
            sources[target].append(Source(stored))
            continue
        converter = by_pattern[pattern]
        numbers = re.findall(r"\.(\d+)(?=\.)", stored.name) if ".*." in pattern else []
        part, expert = converter.source_patterns.index(pattern), numbers[-1:]
        sources[target].append(Source(stored, converter, part, int(expert[0]) if expert else None))
    return dict(sources)
