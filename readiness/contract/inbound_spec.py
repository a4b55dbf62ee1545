"""Models of the `contract.yaml` keys that configure the quality gates, the checks G1 to G8 for measurement data.

`readiness.profiles.inbound` implements the gates. The models are declared here because they are input to the contract's
stored hash, and to the JSON Schema with which editors check `contract.yaml`.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from readiness.common.documents import StrictModel
from readiness.contract.spec_types import PositiveFiniteFloat, ScalarText, SemVer

GateId = Literal["G1", "G2", "G3", "G4", "G5", "G6", "G7", "G8"]


class SourceSpec(StrictModel):
    """The producer of the records, and how it delivers them."""

    id: ScalarText | None = Field(
        default=None,
        description="The producer's name, which a manifest's `source_id` must equal. It is also the contract's "
        "default `name`.",
    )
    version: SemVer | None = Field(
        default=None,
        exclude_if=lambda version: version is None,  # The audit log has this model.
        description="The version that manifests and records state. The default is the contract's. It is not inherited.",
    )
    mode: Literal["file", "streaming", "near-rt", "api"] | None = Field(
        default=None, description="How the producer delivers records (`near-rt` is near real time). It is only a label."
    )


class PathSpec(StrictModel):
    """Constraints on the physical path along which a measurement is integrated."""

    required: bool = Field(default=True, description="States that every record has a path. Only `true` is accepted.")
    delta_form: Literal["general", "factored"] | None = Field(
        default=None,
        description="The form of the path integral, for records that omit `path.delta_form`. If it is unset, gate G3 "
        "rejects those records.",
    )
    max_step: PositiveFiniteFloat | None = Field(
        default=None, description="The maximum of each step length in a record's `path.d_ell`, in that field's unit."
    )

    @model_validator(mode="after")
    def _validate_required(self) -> Self:
        if not self.required:
            raise ValueError("every inbound record has a path; for others, leave `path` out and list G2, G4 or G8")
        return self


class CoverageSpec(StrictModel):
    """The coverage at which records state their uncertainty: a factor, a significance level or a quantile."""

    k: PositiveFiniteFloat | None = Field(
        default=None,
        description="The coverage factor: the expanded uncertainty `U` is `k` times the standard uncertainty `u_c`.",
    )
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="The significance level of the uncertainty interval, such as 0.05."
    )
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None, description="The quantile at which the uncertainty is stated, such as 0.95."
    )

    @model_validator(mode="after")
    def _require_exactly_one_key(self) -> Self:
        if sum(value is not None for value in (self.k, self.alpha, self.quantile)) != 1:
            raise ValueError("give exactly one of `k`, `alpha` and `quantile`")
        return self


class CovarianceGroupSpec(StrictModel):
    """A group of measurements that share a covariance kernel."""

    kernel: dict[str, JsonValue] | None = Field(
        default=None,
        description="The name and parameters of the group's covariance function. Gate G7 rejects a record of the "
        "group whose `uncertainty.kernel` differs.",
    )
