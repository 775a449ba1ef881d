class CreateShop < ActiveRecord::Migration[6.1]
  def up
    create_table :products do |t|
      t.string :name, null: false, index: { unique: true }
      t.decimal :price, precision: 8, scale: 2
    end
    create_table :shops do |t|
      t.string :name
      t.decimal :balance, precision: 10, scale: 2, default: 100
      t.integer :lock_version, default: 0
    end
    create_table :orders, primary_key: %i[shop_id id] do |t|
      t.references :shop, foreign_key: { on_delete: :cascade }, index: false
      t.bigserial :id
      t.references :product, foreign_key: true
      t.integer :amount
      t.timestamps default: -> { "now()" }
    end
    execute "SELECT create_reference_table('products')"
    execute "SELECT create_distributed_table('shops', 'id')"
    execute "SELECT create_distributed_table('orders', 'shop_id')"
  end
end
