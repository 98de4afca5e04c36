"""Transcripts, system prompts, projects' folders, and what `evolve run` has read."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def texts(names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "transcripts",
        *texts("id tenant family entries prompt"),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("transcripts_by_age", "transcripts", ["stored_at"])
    op.create_index("transcripts_by_family", "transcripts", ["family"])
    op.create_table(
        "prompt_lines",
        sa.Column("id", WHOLE, nullable=False),
        *texts("tenant digest text"),
        sa.Column("families", WHOLE, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("prompt_lines_by_digest", "prompt_lines", ["digest"], unique=True)
    op.create_table(
        "checkouts",
        *texts("id tenant name project home folders remote"),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("is_top", "encloses")),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("checkouts_by_tenant", "checkouts", ["tenant"])
    op.create_table("read_files", *texts("id stamp"), sa.PrimaryKeyConstraint("id"))

    op.create_table(
        "trials",
        *texts("episode work tenant family skill tools stopped_at"),
        sa.Column("succeeded", sa.Boolean(), nullable=False),
        sa.Column("completed_at", sa.Double(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("episode", "work"),
    )
    op.create_index("trials_by_work", "trials", ["work", "completed_at", "episode"])
    op.add_column("candidates", sa.Column("work", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "candidates", sa.Column("waived_at", sa.Double(), nullable=False, server_default="0")
    )
    op.create_index("candidates_by_work", "candidates", ["work"])
    op.create_index("episodes_by_user", "episodes", ["tenant", "user"])
    op.add_column("jobs", sa.Column("company", WHOLE, nullable=False, server_default="0"))
    op.add_column("lessons", sa.Column("details", sa.Text(), server_default="{}"))
    op.add_column("candidates", sa.Column("topic", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("episodes", sa.Column("checkout", sa.Text(), nullable=False, server_default=""))
    op.create_index("episodes_by_checkout", "episodes", ["checkout"])
    op.add_column("episodes", sa.Column("feedback", sa.Boolean()))
    # Feedback stands if no outcome has replaced the episode since.
    op.execute(
        "UPDATE episodes SET feedback = ("
        " SELECT CASE WHEN name = 'feedback_given' THEN detail = 'good' END FROM events"
        " WHERE subject = episodes.id AND name IN ('feedback_given', 'episode_replaced')"
        " ORDER BY events.id DESC LIMIT 1"
        ") WHERE id IN (SELECT subject FROM events WHERE name = 'feedback_given')"
    )
    # Nobody starts keeping more by upgrading.
    op.execute("INSERT INTO flags (id, value, note) VALUES ('upgraded-from-names', 1, '')")
