"""The requirements of the quality gate G1 on a delivery: its manifest, its signature, and its version.

A *delivery* is a data file with its *manifest*, a YAML file in which the producer states the file's checksum, version
and time window. A `Read` is the stored result of one attempt to read a source. A requirement that depends on
`checks_version` does not apply to the commits of earlier releases.
"""

import re
from collections.abc import Iterator

from readiness.checks.context import CheckContext
from readiness.contract import Contract
from readiness.contract.parameters import get_major_version
from readiness.model.read import Read
from readiness.profiles.inbound.contract_extension import get_source_version
from readiness.profiles.inbound.gate_rules import list_current_reads
from readiness.profiles.inbound.manifests import DeliveryManifest, ManifestVerification

_NUMBER = "(0|[1-9][0-9]*)"
_PRERELEASE_IDENTIFIER = f"({_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER_PATTERN = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_PRERELEASE_IDENTIFIER}(\.{_PRERELEASE_IDENTIFIER})*)?"
    r"(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?"
)


def find_contract_version_problems(context: CheckContext) -> Iterator[str]:
    """Compare the contract's version with the `version` keyword of its schema, which may be abbreviated, as in `v2`."""
    contract_version, schema = context.contract.spec.version, context.contract.schemas[-1].content
    schema_version = schema.get("version") if isinstance(schema, dict) else None
    schema_major, contract_major = get_major_version(schema_version), get_major_version(contract_version)
    if None not in (schema_major, contract_major) and schema_major != contract_major:
        yield f"the schema is of MAJOR version {schema_major} and the contract of {contract_major}"
    elif contract_version and context.policy.checks_version > 1:
        if not _SEMVER_PATTERN.fullmatch(contract_version):
            yield f"the contract's version {contract_version} is not valid SemVer"
        schema_parts = _remove_build_metadata(str(schema_version).removeprefix("v")).split(".", 2)
        contract_parts = _remove_build_metadata(contract_version).split(".", 2)
        if schema_major is not None and schema_parts != contract_parts[: len(schema_parts)]:
            yield f"the schema has version {schema_version} and the contract {contract_version}"


def find_manifest_problems(context: CheckContext, read: Read, manifest: ManifestVerification) -> Iterator[str]:
    """Compare `manifest` with the content of `read`, and with the contract that validated that content."""
    if manifest.signature and manifest.signature.problem:
        yield f"{manifest.signature.file}: the signature {manifest.signature.problem}"
    if not manifest.stated:  # `stated` is the parsed manifest, or None if it is missing or invalid.
        yield str(manifest.problem) if manifest.file else f"{read.source_name} has no manifest"
        return
    if manifest.covers != read.sha256:  # `covers` is the hash of the data that matched the manifest's checksum.
        yield f"{read.source_name} does not have the checksum that {manifest.file} gives"
    is_strict, contract = context.policy.checks_version > 1, context.contract
    if is_strict and context.history:
        contract = context.history.contracts.get(read.contract_sha256, contract)
    manifest_major, contract_major = map(
        get_major_version, (manifest.stated.version, get_source_version(contract.spec))
    )
    if contract_major not in (None, manifest_major):
        yield f"{manifest.file} is of MAJOR version {manifest_major} and the contract of {contract_major}"
    elif is_strict:
        for problem in _find_identity_problems(context, contract, read, manifest.stated):
            yield f"{manifest.file} {problem}"


def find_unsigned_sources(context: CheckContext) -> Iterator[str]:
    """With `trusted_keys`, describe each source whose signature is absent or was never verified."""
    if not context.policy.requires_signature or context.policy.checks_version == 1:
        return
    for read in list_current_reads(context):
        manifest = ManifestVerification.from_json(read.manifest)
        if not manifest:
            if read.parsed_line_count:
                yield f"{read.source_name} has no signed manifest, which `trusted_keys` requires"
        elif not manifest.signature:
            if manifest.stated:
                yield f"{manifest.file} has no signature, which `trusted_keys` requires"
        elif not manifest.signature.verified and not manifest.signature.problem:
            yield f"{manifest.signature.file} was read before `trusted_keys` was set; ingest again"


def _find_identity_problems(
    context: CheckContext, contract: Contract, read: Read, manifest: DeliveryManifest
) -> Iterator[str]:
    source_id = contract.spec.source and contract.spec.source.id
    if source_id and manifest.source_id not in (None, source_id):
        yield f"has source_id {manifest.source_id} and the contract {source_id}"
    expected_version = get_source_version(contract.spec)
    if not _SEMVER_PATTERN.fullmatch(manifest.version):
        yield f"has version {manifest.version}, which is not valid SemVer"
    elif expected_version and _remove_build_metadata(manifest.version) not in _list_versions(context, contract, read):
        yield f"has version {manifest.version} and the contract {expected_version}"


def _list_versions(context: CheckContext, contract: Contract, read: Read) -> Iterator[str]:
    """Yield the version of each contract under which the file was read, since a delivery cannot follow a later one."""
    yield _remove_build_metadata(get_source_version(contract.spec) or "")
    if context.history:
        for sha256 in context.history.contract_hashes_by_generation.get(read.source_generation_id, ()):
            yield _remove_build_metadata(get_source_version(context.history.contracts[sha256].spec) or "")


def _remove_build_metadata(version: str) -> str:
    return version.partition("+")[0]
