"""The shop on SQLAlchemy, with Alembic's migrations and reflected models."""

import sys
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session, joinedload
from workloads import key, serve

engine = sa.create_engine("postgresql://", future=True)


def migrate() -> None:
    config = Config()
    config.set_main_option("script_location", "migrations")
    for step, target in [(command.upgrade, "head"), (command.downgrade, "1"), (command.upgrade, "head")]:
        with engine.connect() as config.attributes["connection"]:
            step(config, target)


def reflect() -> Any:
    base = automap_base()
    base.prepare(autoload_with=engine)
    return base.classes


def load(session: Session, models: Any) -> None:
    tea = session.get(models.products, 1)
    session.add_all(models.shops(name=f"shop {i}", orders_collection=[models.orders(products=tea, quantity=1)]) for i in range(1, 11))
    session.flush()
    rows = [{"shop_id": i % 10 + 1, "product_id": i % 3 + 1, "quantity": i % 7, "status": "paid", "details": {"n": i}} for i in range(5000)]
    session.execute(sa.insert(models.orders), rows)
    upsert = insert(models.shops).values([{"id": 1, "name": "first"}, {"id": 2, "name": "second"}, {"id": 11, "name": "last"}])
    session.execute(upsert.on_conflict_do_update(index_elements=["id"], set_={"name": upsert.excluded.name}))
    session.commit()


def trade(session: Session, models: Any) -> None:
    for _ in range(2):
        session.get(models.shops, 2, with_for_update=True).balance += Decimal("60.50")
        nested = session.begin_nested()
        session.execute(sa.delete(models.shops))
        nested.rollback()
        session.get(models.shops, 1).balance -= Decimal("60.50")
        try:
            session.commit()
        except sa.exc.IntegrityError as error:
            print(error.orig.diag.constraint_name)
            session.rollback()


def report(session: Session, models: Any) -> None:
    shops, orders = models.shops, models.orders
    total = sa.func.sum(orders.quantity * models.products.price)
    takings = sa.select(shops.name, shops.balance, total).select_from(shops).join(orders).join(models.products).group_by(shops.id)
    print(session.execute(takings.order_by(total.desc(), shops.id)).all())
    first = sa.select(shops).options(joinedload(shops.orders_collection)).order_by(shops.id).limit(3)
    print([len(shop.orders_collection) for shop in session.scalars(first).unique()])
    print(sum(session.scalars(sa.select(orders.quantity).execution_options(yield_per=700))))
    print(sa.schema.CreateTable(orders.__table__).compile(engine), sa.inspect(engine).get_indexes("orders"), sorted(models.keys()))


def speed(session: Session, models: Any) -> None:
    accounts = models.accounts
    single = engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def transaction() -> None:
        session.get(accounts, key()).balance += 1
        session.commit()

    serve({
        "read": lambda: single.execute(sa.select(accounts.balance).where(accounts.id == key())).one(),
        "write": lambda: single.execute(sa.update(accounts).where(accounts.id == key()).values(balance=accounts.balance + 1)),
        "transaction": transaction,
    })


if sys.argv[1] == "run":
    migrate()
classes = reflect()
for work in [speed] if sys.argv[1] == "speed" else [load, trade, report]:
    with Session(engine) as opened:
        work(opened, classes)
