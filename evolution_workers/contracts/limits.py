"""Every limit on input, in one place. docs/guarantees.md explains them."""

MIB = 1024 * 1024

OUTCOME_BYTES = 8 * MIB
TRACE_BYTES = 256 * MIB
SKILL_BYTES = 2 * MIB
NESTING = 200
LINEAGE_ITEMS = 20_000
TRANSCRIPT_ENTRIES = 60_000
LIST_ITEMS = 1_000
ID_CHARS = 1_024

# For one `evolve serve` process.
REQUESTS_IN_FLIGHT = 128
UPLOAD_SECONDS = 60

# Longer text is accepted, and kept up to these lengths.
GOAL_CHARS = 4_000
TEXT_CHARS = 1_000
ERROR_CHARS = 200
NAME_CHARS = 120
TRANSCRIPT_CHARS = 24_000
