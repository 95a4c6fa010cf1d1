import java.sql.*;

/** Usage: JDBCLogin URL. Prints the subject by which PostgreSQL knows the client. */
public class JDBCLogin {
    public static void main(String[] args) throws Exception {
        try (Connection connection = DriverManager.getConnection(args[0]);
             ResultSet rows = connection.createStatement().executeQuery("select client_dn from pg_stat_ssl where pid = pg_backend_pid()")) {
            rows.next();
            System.out.println(rows.getString(1));
        }
    }
}
