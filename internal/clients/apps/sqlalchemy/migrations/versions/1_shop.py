import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    products = op.create_table(
        "products", sa.Column("id", sa.Integer, primary_key=True), sa.Column("name", sa.Text), sa.Column("price", sa.Numeric(8, 2))
    )
    op.create_table(
        "shops",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String(20)),
        sa.Column("balance", sa.Numeric(10, 2), sa.CheckConstraint("balance >= 0", name="solvent"), server_default="100"),
    )
    op.create_table(
        "orders",
        sa.Column("shop_id", sa.Integer, sa.ForeignKey("shops.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("product_id", sa.Integer, sa.ForeignKey("products.id")),
        sa.Column("quantity", sa.Integer),
        sa.Column("status", sa.Enum("new", "paid", name="status"), server_default="new"),
    )
    op.bulk_insert(products, [{"name": "tea", "price": 3.5}, {"name": "café", "price": 4.25}, {"name": "cocoa", "price": 5}])
    op.execute("SELECT create_reference_table('products')")
    op.execute("SELECT create_distributed_table('shops', 'id')")
    op.execute("SELECT create_distributed_table('orders', 'shop_id')")
