import java.io.*;
import java.math.BigDecimal;
import java.nio.file.*;
import java.sql.*;
import java.util.*;
import org.postgresql.PGConnection;

/** The shop on JDBC. */
public class App {
    static Connection conn;

    public static void main(String[] args) throws Exception {
        var env = System.getenv();
        var url = "jdbc:postgresql://%s:%s/%s?sslmode=%s".formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"), env.get("PGSSLMODE"));
        conn = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
        if (args[0].equals("speed")) {
            speed();
            return;
        }
        conn.setAutoCommit(false);
        migrate();
        migrate();
        load();
        trade();
        report();
    }

    static PreparedStatement prepare(String sql, Object... values) throws SQLException {
        return bind(conn.prepareStatement(sql), values);
    }

    static PreparedStatement bind(PreparedStatement statement, Object... values) throws SQLException {
        for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
        return statement;
    }

    static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            var values = new ArrayList<Object>();
            for (var column : columns) values.add(rows.getObject(column));
            System.out.println(values);
        }
    }

    static void migrate() throws Exception {
        conn.createStatement().execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)");
        for (var path : Files.list(Path.of("../sql")).sorted().toList()) {
            if (prepare("INSERT INTO migrations VALUES (?) ON CONFLICT DO NOTHING", path.toString()).executeUpdate() > 0) {
                conn.createStatement().execute(Files.readString(path));
                System.out.println("applied " + path);
            }
            conn.commit();
        }
    }

    static void load() throws Exception {
        var shops = prepare("INSERT INTO shops (id, name) VALUES (?, ?)");
        for (int i = 1; i <= 10; i++) bind(shops, i, "shop " + i).addBatch();
        System.out.println(Arrays.toString(shops.executeBatch()));
        var orders = conn.prepareStatement("INSERT INTO orders (shop_id, product_id, quantity, tags) VALUES (?, 1, 1, ?)", new String[] {"id"});
        for (int i = 0; i < 20; i++) bind(orders, i / 2 + 1, conn.createArrayOf("text", new String[] {"gift"})).addBatch();
        orders.executeBatch();
        print(orders.getGeneratedKeys(), "id");
        var csv = new StringBuilder();
        for (int i = 0; i < 5000; i++) csv.append("%d,%d,%d%n".formatted(i % 10 + 1, i % 3 + 1, i % 7));
        var copy = conn.unwrap(PGConnection.class).getCopyAPI();
        System.out.println(copy.copyIn("COPY orders (shop_id, product_id, quantity) FROM STDIN (FORMAT csv)", new StringReader(csv.toString())));
        conn.commit();
    }

    static void trade() throws Exception {
        var pay = prepare("UPDATE shops SET balance = balance + ? WHERE id = ?");
        var amount = new BigDecimal("60.50");
        for (int i = 0; i < 2; i++) {
            try {
                bind(pay, amount, 2).execute();
                var savepoint = conn.setSavepoint();
                prepare("DELETE FROM shops").execute();
                conn.rollback(savepoint);
                bind(pay, amount.negate(), 1).execute();
                conn.commit();
            } catch (SQLException e) {
                System.out.println(e.getSQLState());
                conn.rollback();
            }
        }
        var shop = conn.createStatement(ResultSet.TYPE_FORWARD_ONLY, ResultSet.CONCUR_UPDATABLE).executeQuery("SELECT id, name FROM shops WHERE id = 3");
        shop.next();
        shop.updateString("name", "renamed");
        shop.updateRow();
        prepare("ALTER TABLE shops ADD logo oid").execute();
        var logo = prepare("UPDATE shops SET logo = ? WHERE id = 3");
        logo.setBlob(1, new ByteArrayInputStream("a logo".getBytes()));
        logo.execute();
        conn.commit();
    }

    static void report() throws Exception {
        conn.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        conn.setReadOnly(true);
        print(prepare("SELECT * FROM takings ORDER BY total DESC, name").executeQuery(), "name", "orders", "total");
        var shop = prepare("SELECT id, balance FROM shops WHERE id = ?"); // it goes binary after the fifth
        for (int i = 1; i <= 10; i++) print(bind(shop, i).executeQuery(), "id", "balance");
        var all = prepare("SELECT quantity FROM orders WHERE placed <= ?", new Timestamp(System.currentTimeMillis()));
        all.setFetchSize(700);
        long sum = 0;
        for (var rows = all.executeQuery(); rows.next(); ) sum += rows.getInt(1);
        var logo = prepare("SELECT logo FROM shops WHERE id = 3").executeQuery();
        logo.next();
        System.out.println(sum + " " + new String(logo.getBlob(1).getBytes(1, 6)));
        var schema = conn.getMetaData();
        print(schema.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
        print(schema.getColumns(null, "public", "orders", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_DEF", "IS_AUTOINCREMENT");
        print(schema.getImportedKeys(null, "public", "orders"), "FK_NAME", "PKTABLE_NAME");
        conn.commit();
    }

    static int key() {
        return 1 + (int) (Math.random() * 1000);
    }

    static void speed() throws Exception {
        var read = prepare("SELECT balance FROM accounts WHERE id = ?");
        var write = prepare("UPDATE accounts SET balance = balance + 1 WHERE id = ?");
        for (var input = new Scanner(System.in); input.hasNext(); System.out.println("done")) {
            var name = input.next();
            conn.setAutoCommit(!name.equals("transaction"));
            for (int count = input.nextInt(); count > 0; count--) {
                int id = key();
                switch (name) {
                    case "read" -> bind(read, id).executeQuery().next();
                    case "write" -> bind(write, id).execute();
                    case "transaction" -> {
                        bind(write, id).execute();
                        bind(read, id).executeQuery().next();
                        conn.commit();
                    }
                    default -> {
                        for (int i = 0; i < 100; i++) bind(write, name.equals("writes") ? id : key()).addBatch();
                        write.executeBatch();
                    }
                }
            }
        }
    }
}
