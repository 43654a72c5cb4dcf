package mutstore;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.Map;
import java.util.Set;
import org.apache.cassandra.auth.AuthenticatedUser;
import org.apache.cassandra.auth.IAuthenticator;
import org.apache.cassandra.auth.IResource;
import org.apache.cassandra.exceptions.AuthenticationException;
import org.apache.cassandra.exceptions.ConfigurationException;

/**
 * Admits whoever knows the password in one file.
 *
 * <p>Cassandra's own authenticator begins with the login cassandra/cassandra, which can be changed only through the
 * open port, and keeps logins in a table that a lost node takes with it. This one reads no table.
 */
public class PasswordFile implements IAuthenticator {
    private static final String USERNAME = "mutstore";
    private static final int SHORTEST = 16;

    private final String password;

    public PasswordFile() {
        Path file = Path.of(System.getProperty("mutstore.password_file"));
        try {
            password = Files.readString(file).strip();
        } catch (IOException error) {
            throw new ConfigurationException("cannot read the password in " + file, false);
        }
        if (password.length() < SHORTEST) {
            throw new ConfigurationException(
                "the password in " + file + " has under " + SHORTEST + " characters. Delete it for a new one", false);
        }
    }

    @Override
    public boolean requireAuthentication() {
        return true;
    }

    @Override
    public Set<? extends IResource> protectedResources() {
        return Set.of();
    }

    @Override
    public void validateConfiguration() {}

    @Override
    public void setup() {}

    @Override
    public SaslNegotiator newSaslNegotiator(InetAddress client) {
        return new SaslNegotiator() {
            private String[] fields;

            /** SASL PLAIN: a role to act as, a name and a password, with NUL between them. */
            @Override
            public byte[] evaluateResponse(byte[] response) {
                fields = new String(response, UTF_8).split("\0", -1);
                return null;
            }

            @Override
            public boolean isComplete() {
                return fields != null;
            }

            @Override
            public AuthenticatedUser getAuthenticatedUser() {
                return fields != null && fields.length == 3 ? admit(fields[1], fields[2]) : admit("", "");
            }
        };
    }

    @Override
    public AuthenticatedUser legacyAuthenticate(Map<String, String> login) {
        return admit(login.getOrDefault("username", ""), login.getOrDefault("password", ""));
    }

    private AuthenticatedUser admit(String username, String given) {
        if (!USERNAME.equals(username) || !MessageDigest.isEqual(given.getBytes(UTF_8), password.getBytes(UTF_8))) {
            throw new AuthenticationException("The username or the password is wrong");
        }
        return AuthenticatedUser.ANONYMOUS_USER; // the one user that Cassandra does not look up in its table of roles
    }
}
