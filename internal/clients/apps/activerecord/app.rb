# The shop on ActiveRecord.
require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV.fetch("PGDATABASE"))
ActiveRecord::Migration.verbose = false

class Account < ActiveRecord::Base; end

class Product < ActiveRecord::Base
  validates :name, uniqueness: true
end

class Shop < ActiveRecord::Base
  has_many :orders
end

class Order < ActiveRecord::Base
  self.primary_key = :id
  belongs_to :shop
  belongs_to :product
end

def migrate
  migrations = ActiveRecord::MigrationContext.new("migrate", ActiveRecord::SchemaMigration)
  migrations.migrate
  migrations.rollback
  migrations.migrate
  ActiveRecord::SchemaDumper.dump
end

def load_orders
  tea, = Product.create!([{ name: "tea", price: 3.5 }, { name: "café", price: 4.25 }, { name: "cocoa", price: 5 }])
  (1..10).each { |i| Shop.create!(name: "shop #{i}").orders.create!(product: tea, quantity: 1, details: { gift: i }) }
  rows = (0...5000).map { |i| { shop_id: i % 10 + 1, product_id: i % 3 + 1, quantity: i % 7 } }
  p Order.insert_all(rows, unique_by: %i[shop_id id], returning: :id).rows.values_at(0, 1, -1)
  Shop.upsert_all([{ id: 1, name: "first" }, { id: 2, name: "second" }, { id: 11, name: "last" }])
end

def trade
  2.times do
    Shop.transaction do
      Shop.lock.find(2).increment!(:balance, 60.5)
      Shop.transaction(requires_new: true) { Shop.delete_all && raise(ActiveRecord::Rollback) }
      Shop.find(1).decrement(:balance, 60.5).save!
    end
  rescue ActiveRecord::StatementInvalid => e
    p e.cause.class
  end
  p Order.where(quantity: 0).order(:id).limit(50).update_all(quantity: 9), Shop.find(9).destroy.destroyed?
end

def report
  p Shop.joins(orders: :product).group(:name, :balance).order(:name).sum("quantity * price")
  p Shop.includes(:orders).order(:id).limit(3).map { |shop| shop.orders.size }
  p Order.eager_load(:shop, :product).where(shop_id: 2).order(:id).first(2).map { |o| [o.shop.name, o.product.name, o.details] }
  p Order.find_each(batch_size: 700).sum(&:quantity), Shop.where.missing(:orders).pluck(:name)
  ActiveRecord::Base.connection.reset!
  p Order.distinct.count(:product_id)
end

def speed
  write = ->(id) { Account.update_counters(id, balance: 1) }
  workloads = { "read" => ->(id) { Account.find(id) }, "write" => write,
                "transaction" => ->(id) { Account.transaction { write.(id) && Account.find(id) } } }
  $stdout.sync = true
  $stdin.each_line do |line|
    name, count = line.split
    count.to_i.times { workloads.fetch(name).(rand(1..1000)) }
    puts "done"
  end
end

(ARGV[0] == "speed" ? %i[speed] : %i[migrate load_orders trade report]).each { |step| send(step) }
