"""File formats: how bytes are split into batches and decoded into records."""
