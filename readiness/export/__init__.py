"""The outputs of stored data: exports, releases (signed exports), and the publish and alert sinks."""
