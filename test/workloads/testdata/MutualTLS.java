import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.concurrent.FutureTask;
import javax.net.ssl.*;

/** Arguments: the server's folder, the client's folder, and the host name that the client expects. */
public class MutualTLS {
    static SSLContext context(Path folder) throws Exception {
        char[] password = Files.readString(folder.resolve("password")).toCharArray();
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(folder.resolve("keystore.jks").toFile(), password), password);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(KeyStore.getInstance(folder.resolve("truststore.jks").toFile(), password));
        var context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    public static void main(String[] args) throws Exception {
        var loopback = InetAddress.getLoopbackAddress();
        var listener = (SSLServerSocket) context(Path.of(args[0])).getServerSocketFactory().createServerSocket(0, 1, loopback);
        listener.setNeedClientAuth(true);
        var server = new FutureTask<>(() -> ((SSLSocket) listener.accept()).getSession().getPeerPrincipal());
        var thread = new Thread(server);
        thread.setDaemon(true);
        thread.start();

        var connection = new java.net.Socket(loopback, listener.getLocalPort());
        var client = (SSLSocket) context(Path.of(args[1])).getSocketFactory().createSocket(connection, args[2], listener.getLocalPort(), true);
        var parameters = client.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        client.setSSLParameters(parameters);
        client.startHandshake();
        System.out.println(server.get() + " reached " + client.getSession().getPeerPrincipal());
    }
}
