"""The incoherence bracket as results report it. Importing it compiles nothing."""

from typing import Literal, TypeAlias

from pydantic import Field

from genbound.fields import Model

Method: TypeAlias = Literal["dimension", "trivial", "eigenvalue", "gershgorin", "dual", "search"]


class Incoherence(Model):
    """lower ≤ μ_s ≤ upper, where μ_s is the least squared singular value of any s atoms."""

    sparsity: int = Field(description="The s of μ_s.")
    lower: float = Field(description="Certified. The only end that may enter a bound.")
    upper: float = Field(description="The squared least singular value of `subset`.")
    subset: list[int] = Field(description="The atoms that attain `upper`, counted from 0.")
    exact: bool = Field(description="Whether the two ends differ by rounding alone.")
    method: Method = Field(description="What proves `lower`.")
