import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("orders", sa.Column("details", JSONB, comment="from the basket"))
    op.alter_column("shops", "name", type_=sa.String(40), nullable=False)
    with op.get_context().autocommit_block():
        op.create_index("by_status", "orders", ["shop_id", "status"], postgresql_concurrently=True)


def downgrade() -> None:
    op.drop_index("by_status")
    op.drop_column("orders", "details")
