"""`readiness demo`: a synthetic project, and the test cases of the `timing` contract that its report shows."""
