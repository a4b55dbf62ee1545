"""`export_odcs` and `import_odcs`: convert contracts to and from the Open Data Contract Standard (ODCS)."""

import re
from pathlib import Path

from readiness.common.documents import Document
from readiness.common.errors import ContractError, UsageError
from readiness.common.output_files import PathLike, write_text
from readiness.common.user_paths import expand_optional_path, expand_user
from readiness.contract import Contract, load_contract
from readiness.export.guard import require_safe_outputs, require_suffix
from readiness.model.conversion import OdcsExport, OdcsImport
from readiness.odcs.exporting import export_contract
from readiness.odcs.importing import CONTRACT_FILE, ImportedContract, import_document

_MAX_DIRECTORY_NAME_LENGTH = 60  # At 4 bytes for each character, within the 255 bytes of a file name.


def export_odcs(
    contract: PathLike | Contract, output: PathLike | None = None, *, overwrite: bool = False
) -> OdcsExport:
    """Convert a contract, with everything that it extends, to one ODCS document.

    Args:
        contract: A loaded contract, a bundled name, a contract's directory or file, or a schema file.
        output: A YAML file to write the document to.
        overwrite: Whether `output` may exist.

    Returns:
        The document's text, and a note for each part that the standard cannot express.

    Raises:
        ContractError: If the contract does not load.
        UsageError: If the `odcs` extra is not installed, or `output` may not be written.
    """
    contract = contract if isinstance(contract, Contract) else load_contract(contract)
    output = expand_optional_path(output)
    require_suffix(output, ".yaml")
    require_safe_outputs([output], inputs=contract.source_files)
    if output and Path(output).is_file() and Path(output).stat().st_size and not overwrite:
        raise _make_overwrite_error(output)
    result = export_contract(contract)
    if output:
        write_text(output, result.text)
    return result


def import_odcs(file: PathLike, output_directory: PathLike = "contracts", *, overwrite: bool = False) -> OdcsImport:
    """Write a contract for each schema object of an ODCS document. Nothing is written unless all of them load.

    Args:
        file: The document, in YAML or JSON.
        output_directory: It gets a directory for each object, with `contract.yaml` and `schema.yaml`.
        overwrite: Whether such a directory may already have files.

    Returns:
        The contracts' directories, and a note for each part of the document that is omitted or changed.

    Raises:
        ContractError: If the document is not valid ODCS, or gives a contract that does not load.
        UsageError: If the `odcs` extra is not installed, or a directory may not be written.
    """
    document = Document.load(Path(expand_user(file)), ContractError)
    contracts, notes = import_document(document)
    contracts_by_directory = _assign_directories(document, contracts, Path(expand_user(output_directory)))
    for directory, imported in contracts_by_directory.items():
        if not overwrite and directory.is_dir() and any(directory.iterdir()):
            raise _make_overwrite_error(directory)
        paths = [directory / name for name in imported.files]
        if any(path.exists() and path.samefile(document.path) for path in paths):
            raise UsageError(f"cannot write {directory}: it would replace the input {document.path}")
        if not (directory / CONTRACT_FILE).is_file():  # `overwrite` may update a contract that a project uses.
            require_safe_outputs(paths)
    for directory, imported in contracts_by_directory.items():
        for name, text in reversed(imported.files.items()):  # The schema first, since the contract names it.
            write_text(directory / name, text)
    return OdcsImport(directories=list(contracts_by_directory), notes=notes)


def _assign_directories(
    document: Document, contracts: list[ImportedContract], parent: Path
) -> dict[Path, ImportedContract]:
    """Name each directory after its object, which must not choose a path outside `parent`."""
    names = [re.sub(r"[^\w-]", "_", item.object_name)[:_MAX_DIRECTORY_NAME_LENGTH] or "_" for item in contracts]
    lowercase_names = [name.lower() for name in names]  # Some file systems ignore case.
    for index, name in enumerate(lowercase_names):
        if lowercase_names.index(name) < index:
            raise document.make_error(["schema", index], f"two objects would share {parent / names[index]}; rename one")
    return {parent / name: imported for name, imported in zip(names, contracts, strict=True)}


def _make_overwrite_error(path: PathLike) -> UsageError:
    return UsageError(
        f"cannot write {path}: it exists; choose another path, or use `overwrite`", parameters=["overwrite"]
    )
