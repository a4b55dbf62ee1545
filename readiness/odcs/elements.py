"""The objects of an ODCS document that is being imported. Every key that no code reads is listed as omitted."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from readiness.common.documents import Document, DocumentPath
from readiness.common.errors import ReadinessError
from readiness.model.conversion import ConversionNote, ConversionOutcome
from readiness.odcs.standard import VENDOR, CustomValue, JsonObject


class Element:
    """One object of the document, such as a property or a quality check, with the keys that have not been read yet."""

    def __init__(self, document: Document, position: DocumentPath, data: JsonObject, location: str) -> None:
        self.document, self.position, self.location = document, position, location
        self.data = dict(data)
        self.options: JsonObject = dict(self.data.pop("logicalTypeOptions", {}))
        self._custom_properties = dict(enumerate(self.data.pop("customProperties", ())))
        self._children: list[Element] = []
        self._notes: list[ConversionNote] = []
        self._unread_custom_keys: JsonObject = {}

    def pop(self, key: str, default: Any = None) -> Any:
        return self.data.pop(key, default)

    def create_child(self, relative_position: DocumentPath, data: JsonObject, location: str) -> Element:
        self._children.append(Element(self.document, (*self.position, *relative_position), data, location))
        return self._children[-1]

    def pop_custom_property(self, name: str) -> Any:
        """Return the value of the custom property `name`, or None if the element has none."""
        indexes = [index for index, entry in self._custom_properties.items() if entry["property"] == name]
        if len(indexes) > 1:
            raise self.make_error(f"the custom property `{name}` is given twice")
        return self._custom_properties.pop(indexes[0])["value"] if indexes else None

    @cached_property
    def custom(self) -> CustomValue:
        """The value of our custom property. Read its keys with `pop_custom_key`."""
        value = self.pop_custom_property(VENDOR) or {}
        custom = self.document.parse_model(CustomValue, value, (*self.position, "customProperties"))
        self._unread_custom_keys = dict(value)
        return custom

    def pop_custom_key(self, key: str) -> Any:
        value = getattr(self.custom, key)
        self._unread_custom_keys.pop(key, None)
        return value

    def add_note(self, outcome: ConversionOutcome, message: str) -> None:
        self._notes.append(ConversionNote(outcome=outcome, location=self.location, message=message))

    def discard(self, reason: str) -> None:
        """List the whole element as omitted, instead of each of its keys."""
        self._notes.clear()
        self.add_note("omitted", reason)
        self.data, self.options, self._custom_properties, self._unread_custom_keys = {}, {}, {}, {}

    def make_error(self, message: str) -> ReadinessError:
        return self.document.make_error(self.position, f"{self.location}: {message}")

    def iterate_notes(self) -> Iterator[ConversionNote]:
        """Yield the notes of this element and its descendants, with one for the keys of each that were not read."""
        unread_keys = [
            *(key for key, value in self.data.items() if not _is_default(value)),
            *(f"logicalTypeOptions.{key}" for key in self.options),
            *(f"customProperties.{entry['property']}" for entry in self._custom_properties.values()),
            *(f"customProperties.{VENDOR}.{key}" for key in self._unread_custom_keys),
        ]
        if unread_keys:
            yield ConversionNote(outcome="omitted", location=self.location, message=", ".join(unread_keys))
        yield from self._notes
        for child in self._children:
            yield from child.iterate_notes()


def _is_default(value: object) -> bool:
    """Return True for a value that states nothing, such as `partitioned: false` or `partitionKeyPosition: -1`."""
    return value is False or value in ([], -1)
