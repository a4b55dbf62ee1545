"""Load user-written YAML and JSON files into pydantic models, with errors that give the file and line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from readiness.common.errors import ReadinessError
from readiness.common.json_syntax import describe_json_error
from readiness.common.text import format_suggestion
from readiness.common.yaml_dialect import NO_BREAK_SPACE, NO_BREAK_SPACE_MESSAGE, QuotingDumper, StrictLoader

DocumentPath = Sequence[str | int]  # The keys and list indexes from the root of a document to one value.

_YAML_ENTRY_PATTERN = re.compile(r"\s*(?:- +)?(?P<key>[\w.\[\]*-]+): +(?P<value>\S.*?)(?: +#.*)?\s*")
# A value that YAML ends early or reads as syntax: text after a closing bracket or quote, an alias, or a second key.
_UNQUOTED_TEXT_PATTERN = re.compile(r"""\{[^{}]*\}[^,]+|\[[^][]*\][^,]+|"[^"]*".+|'[^']*'.+|\*.*\W.*|[^{\["'].*: .*""")


class FrozenModel(BaseModel):
    """An immutable model. Its validator is built on first use, to reduce start-up time."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class StrictModel(FrozenModel):
    """An immutable model for user-written files, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


def dump_yaml(data: Any) -> str:
    # Unescaped, PyYAML writes U+0085 as a line break, which it reads back as a space.
    is_unicode_safe = "\\x85" not in ascii(data)
    return yaml.dump(data, Dumper=QuotingDumper, sort_keys=False, width=120, allow_unicode=is_unicode_safe)


@dataclass(frozen=True)
class Document:
    """A parsed YAML or JSON file. Every error about it is raised as `error_type`."""

    path: Path
    content: bytes
    data: Any
    error_type: type[ReadinessError]

    @classmethod
    def load(cls, path: Path, error_type: type[ReadinessError]) -> Document:
        """Read and parse the file at `path`."""
        try:
            return cls.from_bytes(path, path.read_bytes(), error_type)
        except OSError as error:
            raise error_type(f"{path}: {error.strerror}") from None

    @classmethod
    def from_bytes(cls, path: Path, content: bytes, error_type: type[ReadinessError]) -> Document:
        """Parse `content` as JSON if `path` ends in `.json`, and otherwise as YAML. The file is not read."""
        if not content.strip():
            raise error_type(f"{path}: the file is empty; it must hold `key: value` pairs")
        try:
            data = _load_json(content) if path.suffix.lower() == ".json" else yaml.load(content, StrictLoader)
            return cls(path, content, data, error_type)
        except json.JSONDecodeError as error:
            raise error_type(
                f"{path}:{error.lineno}: not valid JSON: {describe_json_error(error) or error.msg}"
            ) from None
        except yaml.MarkedYAMLError as error:
            line_number = error.problem_mark.line + 1 if error.problem_mark else 1
            raise error_type(f"{path}:{line_number}: not valid YAML: {_describe_yaml_error(error, content)}") from None
        except _DuplicateKeyError as error:
            line_number = _find_duplicate_key_line(content, str(error))
            raise error_type(f"{path}:{line_number}: `{error}` is given twice in one object") from None
        except UnicodeDecodeError, yaml.reader.ReaderError:
            raise error_type(f"{path}: not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise error_type(f"{path}: nested too deeply") from None
        except ValueError as error:
            raise error_type(f"{path}: {error}") from None

    def make_error(self, location: DocumentPath, message: str) -> ReadinessError:
        """Return an exception that prefixes `message` with this file's path and the line number of `location`."""
        return self.error_type(f"{self.format_location(location)}: {message}")

    def format_location(self, location: DocumentPath) -> str:
        return f"{self.path}:{self._find_line_number(location)}"

    @contextmanager
    def locate_errors(self, location: DocumentPath, prefix: str = "") -> Iterator[None]:
        """Re-raise a `ValueError` or `error_type` from the block as an error at `location` in this file."""
        try:
            yield
        except (ValueError, self.error_type) as error:
            raise self.make_error(location, f"{prefix}{error}") from None

    def parse_model[ModelT: BaseModel](self, model: type[ModelT], data: Any, location: DocumentPath = ()) -> ModelT:
        """Validate `data`, the value at `location` in this file, as `model`."""
        try:
            return model.model_validate(data)
        except ValidationError as validation_error:
            errors = validation_error.errors()
        # A misspelt key also causes a "missing" error for the correct key. Report the cause.
        error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
        error_location = (*location, *error["loc"])
        name = ".".join(str(segment) for segment in error_location if segment != "[key]")
        match error["type"]:
            case "extra_forbidden":
                key = error_location[-1]
                message = f"unknown key `{key}`{format_suggestion(str(key), _collect_model_keys(model) - {key})}"
            case "string_type" if isinstance(error["input"], int | float | dict):
                message = f"`{name}` must be text: put quotes around it"
            case "string_type" | "literal_error" if error["input"] is None:
                message = f"`{name}` has no value"
            case "missing":
                message = f"`{name}` is required"
            case "model_type" | "dict_type":
                subject = f"`{name}`" if name else "the file"
                message = f"{subject} must hold `key: value` pairs"
            case "tuple_type" | "list_type":
                message = f"`{name}` must be a list: put `- ` before each item"
            case _:
                message = error["msg"].removeprefix("Value error, ")
                message = f"`{name}`: {message}" if name else message
        raise self.make_error(error_location, message)

    @cached_property
    def _node_tree(self) -> yaml.Node | None:
        return _compose_node_tree(self.content)

    def _find_line_number(self, location: DocumentPath) -> int:
        """Return the 1-based line number of `location`, or of its nearest ancestor that is in the file."""
        node = self._node_tree
        line_index = 0
        for segment in location:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(segment):
                        line_index, node = key.start_mark.line, value
            elif isinstance(node, yaml.SequenceNode) and isinstance(segment, int) and segment < len(node.value):
                node = node.value[segment]
                line_index = node.start_mark.line
        return line_index + 1


class _DuplicateKeyError(Exception):
    """A JSON object has one key with two different values. The argument is the key."""


def _load_json(content: bytes) -> Any:
    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        for key, value in pairs:
            if members[key] is not value and members[key] != value:
                raise _DuplicateKeyError(key)
        return members

    def reject_constant(constant: str) -> None:
        text = content.decode(json.detect_encoding(content))
        tokens = re.finditer(rf'"(?:[^"\\]|\\.)*"|{constant}', text)  # Skips the constant's name inside strings.
        position = next(token.start() for token in tokens if token[0] == constant)
        raise json.JSONDecodeError(f"{constant} is not a number", text, position)

    return json.loads(content, object_pairs_hook=build_object, parse_constant=reject_constant)


def _describe_yaml_error(error: yaml.MarkedYAMLError, content: bytes) -> str:
    if content.lstrip().startswith(b"```"):
        return "remove the ``` lines around it"
    if f":{NO_BREAK_SPACE}".encode() in content:
        return NO_BREAK_SPACE_MESSAGE
    cause = " ".join(filter(None, (error.context, error.problem)))
    if "cannot start any token" in cause or "tab character" in cause:
        return "indent with spaces, not tabs, and put quotes around text that starts with @, ` or %"
    lines = content.decode(errors="replace").split("\n")
    line_index = error.problem_mark.line if error.problem_mark else len(lines)
    entry = _YAML_ENTRY_PATTERN.fullmatch(lines[line_index]) if line_index < len(lines) else None
    if entry and _UNQUOTED_TEXT_PATTERN.fullmatch(value := entry["value"]):
        reason = f"starts with {value[0]}" if value[0] in "{[\"'*" else "contains a colon and a space"
        quotes = "double quotes" if value[0] == "'" else "single quotes"
        return f"put {quotes} around the whole value of `{entry['key']}`, because it {reason}"
    return cause


def _compose_node_tree(content: bytes) -> yaml.Node | None:
    """Return the node tree of YAML or JSON `content`, which has the line numbers, or None if it does not parse."""
    with suppress(yaml.YAMLError, RecursionError):
        return yaml.compose(content.replace(b"\t", b" "), StrictLoader)  # Tabs may indent JSON, but not YAML.
    return None


def _find_duplicate_key_line(content: bytes, key_name: str) -> int:
    node_queue = [_compose_node_tree(content)]
    for node in node_queue:
        if isinstance(node, yaml.SequenceNode):
            node_queue += node.value
        elif isinstance(node, yaml.MappingNode):
            matching_keys = [key for key, _ in node.value if key.value == key_name]
            if len(matching_keys) > 1:
                return int(matching_keys[1].start_mark.line) + 1
            node_queue += [value for _, value in node.value]
    return 1


def _collect_model_keys(annotation: Any) -> set[Any]:
    """Return every key that the models in the type `annotation` accept, at any depth."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return set().union(*map(_collect_model_keys, get_args(annotation)))
    fields = annotation.model_fields.items()
    return set().union(*({field.alias or name} | _collect_model_keys(field.annotation) for name, field in fields))
