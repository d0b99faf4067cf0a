"""The engine arguments that bear on memory, read from all that an operator has set."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engines.base.validation import validate


def _with_suffix(value: Any) -> Any:
    """As vLLM reads them: 8k is 8,000 and 8K is 8,192."""
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgKMG])", value.strip())):
        return int(Decimal(found[1]) * (1000 if found[2].islower() else 1024) ** ("kmg".index(found[2].lower()) + 1))
    return value


def _auto(value: Any) -> Any:
    return "auto" if str(value).strip().lower() in ("auto", "-1") else value


Amount = Annotated[int, Field(ge=1, le=2**50), BeforeValidator(_with_suffix)]
ContextLength = Annotated[Amount | Literal["auto"], BeforeValidator(_auto)]
Degree = Annotated[int, Field(ge=1, le=1024)]
# What loading in this format leaves of 16-bit weights. Embeddings and norms stay as they are.
QUANTISED_SHARE = {"bitsandbytes": 0.35}
EIGHT_BIT_SHARE = 0.55


class Knobs(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())

    dtype: str = "auto"
    tensor_parallel_size: Degree = 1
    pipeline_parallel_size: Degree = 1
    data_parallel_size: Degree = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return validate(cls, {name: value for name, value in arguments.items() if value is not None})

    def _scale_as(self, method: str | None) -> float:
        if method:
            return QUANTISED_SHARE.get(method, EIGHT_BIT_SHARE)
        return 2 if self.dtype in ("float32", "float") else 1
