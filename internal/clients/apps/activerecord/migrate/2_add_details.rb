class AddDetails < ActiveRecord::Migration[6.1]
  disable_ddl_transaction!

  def change
    rename_column :orders, :amount, :quantity
    add_column :orders, :details, :jsonb, default: {}, null: false, comment: "from the basket"
    change_column_null :shops, :name, false, "unnamed"
    add_check_constraint :shops, "balance >= 0", name: "solvent"
    add_index :orders, %i[shop_id created_at], algorithm: :concurrently
  end
end
