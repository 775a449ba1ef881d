from django.contrib.postgres.fields import ArrayField
from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=40, unique=True)
    price = models.DecimalField(max_digits=8, decimal_places=2)


class Shop(models.Model):
    name = models.CharField(max_length=80)
    balance = models.DecimalField(max_digits=10, decimal_places=2, default=100)

    class Meta:
        constraints = [models.CheckConstraint(check=models.Q(balance__gte=0), name="solvent")]


class Order(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE)
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()
    placed = models.DateTimeField(auto_now_add=True)
    tags = ArrayField(models.TextField(), default=list)
    details = models.JSONField(null=True)


class Account(models.Model):
    balance = models.BigIntegerField()

    class Meta:
        managed = False
        db_table = "accounts"
