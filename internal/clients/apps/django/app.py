"""The shop on Django, with its own applications for users."""

import os
import sys
from decimal import Decimal

import django
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, transaction
from django.db.models import Count, Exists, F, OuterRef, Sum
from workloads import key, serve

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.postgres", "shop"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    USE_TZ=True,
)
django.setup()

from django.contrib.auth.models import Permission, User  # noqa: E402
from shop.models import Account, Order, Product, Shop  # noqa: E402


def load() -> None:
    User.objects.create(username="ann").user_permissions.add(Permission.objects.get(codename="add_order"))
    products = [Product.objects.get_or_create(name=name, price=price)[0] for name, price in [("tea", 3), ("café", 4), ("cocoa", 5)]]
    shops = Shop.objects.bulk_create(Shop(name=f"shop {i}") for i in range(1, 11))
    orders = Order.objects.bulk_create(
        (Order(shop=shops[i % 10], product=products[i % 3], quantity=i % 7, tags=["bulk"]) for i in range(3000)), batch_size=1000
    )
    for order in orders[:20]:
        order.details = {"gift": order.id}
    Order.objects.bulk_update(orders[:20], ["details"])
    print([order.id for order in orders[::499]])


def trade() -> None:
    for _ in range(2):
        try:
            with transaction.atomic():
                payer, payee = Shop.objects.select_for_update().filter(id__in=[1, 2]).order_by("id")
                payee.balance += Decimal("60.50")
                payee.save()
                with transaction.atomic():
                    Order.objects.all().delete()
                    transaction.set_rollback(True)
                Shop.objects.filter(id=payer.id).update(balance=F("balance") - Decimal("60.50"))
        except IntegrityError as error:
            print(str(error).splitlines()[0])
    print(Shop.objects.get(id=9).delete())


def report() -> None:
    takings = Shop.objects.annotate(orders=Count("order"), total=Sum(F("order__quantity") * F("order__product__price")))
    print(list(takings.order_by("-total", "id").values_list("name", "balance", "orders", "total")))
    gifts = Order.objects.filter(shop=OuterRef("id"), details__gift__gt=15)
    print([shop.id for shop in Shop.objects.filter(Exists(gifts)).order_by("id")])
    print([(o.shop.name, o.product.name, o.details) for o in Order.objects.select_related().filter(shop=2).order_by("id")[:3]])
    print([len(shop.order_set.all()) for shop in Shop.objects.prefetch_related("order_set").order_by("id")])
    print(sum(order.quantity for order in Order.objects.filter(tags__contains=["bulk"]).iterator(chunk_size=700)))
    print(User.objects.get().has_perm("shop.add_order"))
    call_command("inspectdb", "shop_shop", "shop_order")


def update(account: int) -> None:
    Account.objects.filter(id=account).update(balance=F("balance") + 1)


@transaction.atomic
def update_and_read(account: int) -> None:
    update(account)
    Account.objects.get(id=account)


if sys.argv[1] == "speed":
    serve({"read": lambda: Account.objects.get(id=key()), "write": lambda: update(key()), "transaction": lambda: update_and_read(key())})
else:
    for target in [[], ["shop", "0002"], []]:
        call_command("migrate", *target, verbosity=0)
    call_command("showmigrations", "shop")
    load()
    trade()
    report()
    call_command("flush", interactive=False)
    print(Order.objects.count(), Shop.objects.create(name="anew").id)
