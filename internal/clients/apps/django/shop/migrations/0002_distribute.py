from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.RunSQL([
            "ALTER TABLE shop_order DROP CONSTRAINT shop_order_pkey, ADD PRIMARY KEY (shop_id, id)",
            "SELECT create_reference_table('shop_product')",
            "SELECT create_distributed_table('shop_shop', 'id')",
            "SELECT create_distributed_table('shop_order', 'shop_id')",
        ]),
    ]
