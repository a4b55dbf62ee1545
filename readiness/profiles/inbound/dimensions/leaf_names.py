"""Resolve the field names in `units` and `equations`: a full path, or a final key that only one leaf field has."""

from readiness.common.text import format_suggestion
from readiness.contract.paths import FieldPathError, find_path, format_path, make_ambiguous_path_error
from readiness.contract.schema_tree import FieldPath, SchemaNode, Wildcard


def resolve_leaf(root: SchemaNode, name: str) -> FieldPath:
    """Return the path of the leaf field that `name` refers to. The name of a list or map refers to its values."""
    path = find_path(root, name) or _find_leaf_by_final_key(root, name)
    while child_segments := list(root.get_node(path).get_children()):
        if not isinstance(child_segments[0], Wildcard):
            raise FieldPathError(f"`{name}` is an object; name one of its fields")
        path = (*path, child_segments[0])
    return path


def _find_leaf_by_final_key(root: SchemaNode, name: str) -> FieldPath:
    final_keys = {path: [segment for segment in path if isinstance(segment, str)][-1] for path in root.get_leaves()}
    matching_paths = [path for path, key in final_keys.items() if key == name]
    if len(matching_paths) > 1:
        raise make_ambiguous_path_error(root, name, matching_paths)
    if not matching_paths:
        known_names = [*final_keys.values(), *(format_path(root, path) for path in final_keys)]
        raise FieldPathError(f"`{name}` is not in the schema{format_suggestion(name, known_names)}")
    return matching_paths[0]
