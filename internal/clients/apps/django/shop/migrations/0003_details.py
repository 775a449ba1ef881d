from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_distribute")]
    operations = [
        migrations.RenameField("Order", "amount", "quantity"),
        migrations.AlterField("Order", "quantity", models.PositiveIntegerField()),
        migrations.AlterField("Shop", "name", models.CharField(max_length=80)),
        migrations.AddField("Order", "tags", ArrayField(models.TextField(), default=list)),
        migrations.AddField("Order", "details", models.JSONField(null=True)),
        migrations.AddConstraint("Shop", models.CheckConstraint(check=models.Q(balance__gte=0), name="solvent")),
        migrations.AddIndex("Order", models.Index(fields=["shop", "-placed"], name="latest")),
    ]
