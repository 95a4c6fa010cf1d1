import java.io.File;
import java.net.InetAddress;
import java.security.KeyStore;
import java.util.concurrent.FutureTask;
import javax.net.ssl.*;

/**
 * Usage: MutualTLS PASSWORD [FORMAT SERVER_FOLDER CLIENT_FOLDER]...
 * Makes a mutually authenticated connection on loopback for each triple, and prints how it went.
 */
public class MutualTLS {
    public static void main(String[] args) throws Exception {
        char[] password = args[0].toCharArray();
        for (int i = 1; i < args.length; i += 3) {
            try {
                System.out.println("accepted " + connect(context(args[i + 1], args[i], password), context(args[i + 2], args[i], password)));
            } catch (Exception e) {
                System.out.println("refused " + e);
            }
        }
    }

    static SSLContext context(String folder, String format, char[] password) throws Exception {
        KeyManagerFactory keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(new File(folder, "keystore." + format), password), password);
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(KeyStore.getInstance(new File(folder, "truststore." + format), password));
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    /** Returns the name by which the server knows the client. */
    static String connect(SSLContext server, SSLContext client) throws Exception {
        InetAddress loopback = InetAddress.getByName("127.0.0.1");
        try (SSLServerSocket listener = (SSLServerSocket) server.getServerSocketFactory().createServerSocket(0, 1, loopback)) {
            listener.setNeedClientAuth(true);
            FutureTask<String> peer = new FutureTask<>(() -> {
                try (SSLSocket socket = (SSLSocket) listener.accept()) {
                    socket.getOutputStream().write(1);
                    return socket.getSession().getPeerPrincipal().getName();
                }
            });
            new Thread(peer).start();
            try (SSLSocket socket = (SSLSocket) client.getSocketFactory().createSocket(loopback, listener.getLocalPort())) {
                SSLParameters parameters = socket.getSSLParameters();
                parameters.setEndpointIdentificationAlgorithm("HTTPS");
                socket.setSSLParameters(parameters);
                socket.getInputStream().read();
                return peer.get();
            }
        }
    }
}
