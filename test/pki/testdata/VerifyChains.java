import java.io.*;
import java.security.KeyStore;
import java.security.cert.*;
import javax.net.ssl.*;

/** Usage: VerifyChains FOLDER... Checks each folder's tls.crt against its ca.crt as a TLS server would a client's, and prints those that fail. */
public class VerifyChains {
    public static void main(String[] args) throws Exception {
        for (String folder : args) {
            KeyStore roots = KeyStore.getInstance("PKCS12");
            roots.load(null, null);
            for (X509Certificate root : read(folder, "ca.crt")) {
                roots.setCertificateEntry("ca" + roots.size(), root);
            }
            TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
            trust.init(roots);
            try {
                ((X509TrustManager) trust.getTrustManagers()[0]).checkClientTrusted(read(folder, "tls.crt"), "UNKNOWN");
            } catch (CertificateException e) {
                System.out.println("refused " + folder + " " + e);
            }
        }
    }

    static X509Certificate[] read(String folder, String name) throws Exception {
        try (InputStream in = new FileInputStream(new File(folder, name))) {
            return CertificateFactory.getInstance("X.509").generateCertificates(in).toArray(new X509Certificate[0]);
        }
    }
}
