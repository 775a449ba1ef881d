from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Product", [
            ("id", models.BigAutoField(primary_key=True)),
            ("name", models.CharField(max_length=40, unique=True)),
            ("price", models.DecimalField(max_digits=8, decimal_places=2)),
        ]),
        migrations.CreateModel("Shop", [
            ("id", models.BigAutoField(primary_key=True)),
            ("name", models.CharField(max_length=40)),
            ("balance", models.DecimalField(max_digits=10, decimal_places=2, default=100)),
        ]),
        migrations.CreateModel("Order", [
            ("id", models.BigAutoField(primary_key=True)),
            ("shop", models.ForeignKey("shop.Shop", models.CASCADE)),
            ("product", models.ForeignKey("shop.Product", models.PROTECT)),
            ("amount", models.IntegerField()),
            ("placed", models.DateTimeField(auto_now_add=True)),
        ]),
    ]
