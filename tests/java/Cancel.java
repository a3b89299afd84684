import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Runs a query through Apache's JDBC driver, and calls Statement.cancel() when a line arrives on standard input. */
public class Cancel {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                Statement statement = connection.createStatement()) {
            statement.execute("SET alula.join = 'sort_merge'");
            Thread canceller = new Thread(() -> {
                try {
                    System.in.read();
                    statement.cancel();
                } catch (Exception failure) {
                    throw new IllegalStateException(failure);
                }
            });
            canceller.start();
            try (ResultSet rows = statement.executeQuery(arguments[1])) {
                System.out.println(rows.next() ? "a row" : "no row");
            } catch (SQLException cancelled) {
                System.out.println("no row");
            }
            canceller.join();
            try (Statement next = connection.createStatement(); ResultSet rows = next.executeQuery("SHOW alula.join")) {
                rows.next();
                System.out.println(rows.getString(2));
            }
        }
    }
}
