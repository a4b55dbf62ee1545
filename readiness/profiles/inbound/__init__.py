"""The `inbound` contract: measurement records with units, citations, manifests and the gates G1 to G8."""
