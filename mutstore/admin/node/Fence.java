package mutstore;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.cassandra.cql3.QueryOptions;
import org.apache.cassandra.cql3.statements.ModificationStatement;
import org.apache.cassandra.exceptions.InvalidRequestException;
import org.apache.cassandra.schema.Schema;
import org.apache.cassandra.schema.TableId;
import org.apache.cassandra.schema.TableMetadata;

/**
 * Refuses the rows of writes that ended before a scrub.
 *
 * <p>Tombstones keep a stalled task from bringing a purged sample back. They hold its name, so a scrub drops them,
 * and this takes their place.
 */
final class Fence {
    static final Path FOLDER = Path.of(System.getProperty("cassandra.storagedir"), "mutstore");

    // By the id of a store's table of versions, so that a new store in a keyspace of the same name starts with none.
    private static final Map<TableId, Long> OLDEST_TICKETS = new ConcurrentHashMap<>();

    static void check(ModificationStatement statement, QueryOptions options) {
        TableMetadata versions = Schema.instance.getTableMetadata(statement.keyspace(), "versions");
        if (versions == null || !statement.isTimestampSet()) {
            return;
        }
        long ticket = statement.getTimestamp(0, options); // 0 for rows that belong to no write
        if (0 < ticket && ticket < OLDEST_TICKETS.computeIfAbsent(versions.id, Fence::read)) {
            throw new InvalidRequestException("this write has ended, and samples have been purged since");
        }
    }

    static void raise(String keyspace, long oldestTicket) throws IOException {
        TableId id = Schema.instance.getTableMetadata(keyspace, "versions").id;
        Path draft = FOLDER.resolve("draft");
        Files.deleteIfExists(draft);
        Files.writeString(draft, Long.toString(oldestTicket), StandardOpenOption.CREATE, StandardOpenOption.SYNC);
        Files.move(draft, fileOf(id), StandardCopyOption.ATOMIC_MOVE);
        OLDEST_TICKETS.put(id, oldestTicket);
    }

    private static long read(TableId id) {
        try {
            return Files.exists(fileOf(id)) ? Long.parseLong(Files.readString(fileOf(id))) : 0;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Path fileOf(TableId id) {
        return FOLDER.resolve(id + ".fence");
    }
}
