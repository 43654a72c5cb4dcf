package mutstore;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import org.apache.cassandra.config.DatabaseDescriptor;
import org.apache.cassandra.cql3.BatchQueryOptions;
import org.apache.cassandra.cql3.CQLStatement;
import org.apache.cassandra.cql3.QueryHandler;
import org.apache.cassandra.cql3.QueryOptions;
import org.apache.cassandra.cql3.QueryProcessor;
import org.apache.cassandra.cql3.statements.BatchStatement;
import org.apache.cassandra.cql3.statements.ModificationStatement;
import org.apache.cassandra.exceptions.InvalidRequestException;
import org.apache.cassandra.service.ClientState;
import org.apache.cassandra.service.QueryState;
import org.apache.cassandra.transport.Dispatcher.RequestTime;
import org.apache.cassandra.transport.messages.ResultMessage;
import org.apache.cassandra.utils.MD5Digest;

/**
 * Hands each request to Cassandra, but for the steps of a scrub and the writes that a scrub has fenced off.
 *
 * <p>The steps come by CQL, as a custom payload, so that they need the password and no JMX port has to be open.
 */
public class Requests implements QueryHandler {
    private static final String SCRUB = "mutstore scrub";

    @Override
    public ResultMessage process(
        CQLStatement statement, QueryState state, QueryOptions options, Map<String, ByteBuffer> payload, RequestTime time
    ) {
        boolean isOwner = DatabaseDescriptor.getAuthenticator() instanceof PasswordFile; // it admits nobody else
        if (!isOwner || payload == null || !payload.containsKey(SCRUB)) {
            return QueryProcessor.instance.process(statement, state, options, payload, time);
        }
        state.getClientState().validateLogin();
        try {
            String outcome = Scrub.run(UTF_8.decode(payload.get(SCRUB).duplicate()).toString().split(" "));
            ResultMessage reply = new ResultMessage.Void();
            reply.setCustomPayload(Map.of(SCRUB, ByteBuffer.wrap(outcome.getBytes(UTF_8))));
            return reply;
        } catch (Exception error) {
            throw new InvalidRequestException(error.getMessage() == null ? error.toString() : error.getMessage());
        }
    }

    @Override
    public ResultMessage processPrepared(
        CQLStatement statement, QueryState state, QueryOptions options, Map<String, ByteBuffer> payload, RequestTime time
    ) {
        if (statement instanceof ModificationStatement) {
            Fence.check((ModificationStatement) statement, options);
        }
        return QueryProcessor.instance.processPrepared(statement, state, options, payload, time);
    }

    @Override
    public ResultMessage processBatch(
        BatchStatement batch, QueryState state, BatchQueryOptions options, Map<String, ByteBuffer> payload, RequestTime time
    ) {
        List<ModificationStatement> statements = batch.getStatements();
        if (!statements.isEmpty()) { // all the rows of one of mutstore's batches have one ticket
            Fence.check(statements.get(0), options.forStatement(0));
        }
        return QueryProcessor.instance.processBatch(batch, state, options, payload, time);
    }

    @Override
    public CQLStatement parse(String query, QueryState state, QueryOptions options) {
        return QueryProcessor.instance.parse(query, state, options);
    }

    @Override
    public ResultMessage.Prepared prepare(String query, ClientState state, Map<String, ByteBuffer> payload) {
        return QueryProcessor.instance.prepare(query, state, payload);
    }

    @Override
    public Prepared getPrepared(MD5Digest id) {
        return QueryProcessor.instance.getPrepared(id);
    }
}
