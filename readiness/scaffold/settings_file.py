"""Add datasets to the text of an existing `readiness.yaml`, and preserve the rest of it."""

import textwrap
from typing import Any

import yaml

from readiness.common.errors import UsageError

_BYTE_ORDER_MARK = "\ufeff"


def add_datasets(settings_text: str, datasets_text: str) -> str:
    """Return `settings_text` with the entries of `datasets_text`, which is not indented, at the end of `datasets`.

    Raises:
        UsageError: If the file's layout allows no such insertion, as with `datasets: {...}` on one line.
    """
    lines = settings_text.removeprefix(_BYTE_ORDER_MARK).splitlines(keepends=True)
    newline = "\r\n" if "\r\n" in settings_text else "\n"
    root = yaml.compose("".join(lines), yaml.BaseLoader)
    assert root
    datasets_node = next((value for key, value in root.value if key.value == "datasets"), None)
    if datasets_node and not datasets_node.flow_style:
        indent = " " * datasets_node.value[0][0].start_mark.column
        end_mark = datasets_node.end_mark
        end_index = end_mark.line + bool(end_mark.column)
        while not lines[end_index - 1].strip() or lines[end_index - 1].startswith("#"):  # They precede the next key.
            end_index -= 1
        head = "".join(lines[:end_index]).removesuffix(newline) + newline
        entries = textwrap.indent(datasets_text, indent).replace("\n", newline)
        new_text = head + entries + "".join(lines[end_index:])
        expected = _parse_yaml(settings_text)
        expected["datasets"] = expected["datasets"] | _parse_yaml(datasets_text)
        if _parse_yaml(new_text) == expected:
            return _BYTE_ORDER_MARK + new_text if settings_text.startswith(_BYTE_ORDER_MARK) else new_text
    raise UsageError(
        "init can add a dataset only if `datasets` in readiness.yaml is a block, with one key on each line"
    )


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return None
