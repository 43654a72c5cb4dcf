package mutstore;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.cassandra.config.DatabaseDescriptor;
import org.apache.cassandra.db.ColumnFamilyStore;
import org.apache.cassandra.db.Keyspace;
import org.apache.cassandra.db.commitlog.CommitLog;
import org.apache.cassandra.db.compaction.CompactionManager;
import org.apache.cassandra.hints.HintsService;
import org.apache.cassandra.io.sstable.format.SSTableReader;
import org.apache.cassandra.service.CacheService;
import org.apache.cassandra.service.StorageService;
import org.apache.cassandra.utils.FBUtilities;
import org.apache.cassandra.utils.progress.ProgressEventType;
import org.apache.cassandra.utils.progress.ProgressListener;

/** One node's part in removing deleted rows from its files. store/cassandra/scrub.py takes all nodes through the steps. */
final class Scrub {
    private static final long PATIENCE_MILLISECONDS = 300_000;

    // For each keyspace, the second before which tombstones go. Later ones may not have reached every replica.
    private static final Map<String, Long> CUTOFFS = new ConcurrentHashMap<>();

    /** The words are the step, the keyspace and its last ticket. */
    static synchronized String run(String[] words) throws Exception {
        String keyspace = Keyspace.open(words[1]).getName();
        Path owed = Fence.FOLDER.resolve(keyspace + ".owed");
        switch (words[0]) {
            case "begin":
                Files.createDirectories(Fence.FOLDER);
                Files.writeString(owed, "");
                Fence.raise(keyspace, Long.parseLong(words[2]));
                CUTOFFS.put(keyspace, FBUtilities.nowInSeconds() + 1);
                return "done";
            case "agree":
                deliverHints();
                repair(keyspace);
                return "done";
            case "compact":
                return compact(keyspace) ? "again" : "done";
            case "finish":
                clearOtherFiles(keyspace);
                Files.deleteIfExists(owed);
                return "done";
            default:
                throw new IOException("a scrub has no step " + words[0]);
        }
    }

    private static long cutoff(String keyspace) throws IOException {
        if (!CUTOFFS.containsKey(keyspace)) {
            throw new IOException("the node was restarted meanwhile");
        }
        return CUTOFFS.get(keyspace);
    }

    /** They are not simply deleted, since other keyspaces need theirs. */
    private static void deliverHints() throws Exception {
        HintsService.instance.flushAndFsyncBlockingly(
            StorageService.instance.getTokenMetadata().getEndpointToHostIdMapForReading().values());
        Path folder = DatabaseDescriptor.getHintsDirectory().toPath();
        await("its hints were not delivered", () -> filesIn(folder).stream().noneMatch(
            file -> file.toString().endsWith(".hints")));
    }

    /** A replica that had missed a deletion would hand the row back once the others' tombstones were gone. */
    private static void repair(String keyspace) throws Exception {
        await("its clock went back", () -> FBUtilities.nowInSeconds() >= cutoff(keyspace));
        CompletableFuture<Void> repaired = new CompletableFuture<>();
        ProgressListener listener = (tag, event) -> {
            if (event.getType() == ProgressEventType.ERROR || event.getType() == ProgressEventType.ABORT) {
                repaired.completeExceptionally(new IOException(event.getMessage()));
            } else if (event.getType() == ProgressEventType.COMPLETE) {
                repaired.complete(null);
            }
        };
        Map<String, String> options = Map.of("incremental", "false", "primaryRange", "true", "parallelism", "parallel");
        if (StorageService.instance.repair(keyspace, options, List.of(listener)).left != 0) { // 0: there is one copy
            repaired.get();
        }
    }

    /** Whether any table still had tombstones to drop. */
    private static boolean compact(String keyspace) throws Exception {
        long cutoff = cutoff(keyspace);
        boolean hadTombstones = false;
        for (ColumnFamilyStore table : Keyspace.open(keyspace).getColumnFamilyStores()) {
            table.forceBlockingFlush(ColumnFamilyStore.FlushReason.USER_FORCED);
            Set<SSTableReader> files = table.getLiveSSTables();
            boolean hasTombstones = files.stream().anyMatch(file -> file.getMinLocalDeletionTime() < cutoff);
            if (hasTombstones || files.size() > 1) {
                rewrite(table, cutoff);
            }
            hadTombstones |= hasTombstones;
        }
        return hadTombstones;
    }

    private static void rewrite(ColumnFamilyStore table, long cutoff) throws Exception {
        Set<SSTableReader> old = Set.copyOf(table.getLiveSSTables());
        await("it could not compact " + table.name, () -> {
            for (Future<?> compaction : CompactionManager.instance.submitMaximal(table, cutoff, false)) {
                compaction.get();
            }
            return Collections.disjoint(old, table.getLiveSSTables());
        });
        await("a read still holds old files of " + table.name, () -> !hasReplacedFiles(table));
    }

    /** A compaction's log is deleted after the files that it replaced. */
    private static boolean hasReplacedFiles(ColumnFamilyStore table) throws IOException {
        for (org.apache.cassandra.io.util.File folder : table.getDirectories().getCFDirectories()) {
            if (filesIn(folder.toPath()).stream().anyMatch(file -> file.toString().endsWith(".log"))) {
                return true;
            }
        }
        return false;
    }

    private static void clearOtherFiles(String keyspace) throws Exception {
        for (String name : List.of("paxos", "batches")) { // they hold copies of writes
            ColumnFamilyStore table = Keyspace.open("system").getColumnFamilyStore(name);
            table.forceBlockingFlush(ColumnFamilyStore.FlushReason.USER_FORCED);
            rewrite(table, cutoff(keyspace));
            table.clearSnapshot("");
        }
        for (ColumnFamilyStore table : Keyspace.open(keyspace).getColumnFamilyStores()) {
            await("a read still holds old files of " + table.name, () -> !hasReplacedFiles(table));
        }
        StorageService.instance.clearSnapshot(Map.of(), "", keyspace);

        List<String> segments = new ArrayList<>(CommitLog.instance.getActiveSegmentNames());
        await("it could not clear its commit log", () -> {
            CommitLog.instance.forceRecycleAllSegments();
            return segments.stream().noneMatch(
                name -> Files.exists(Path.of(DatabaseDescriptor.getCommitLogLocation(), name)));
        });

        CacheService.instance.invalidateKeyCache();
        for (Path file : filesIn(Path.of(DatabaseDescriptor.getSavedCachesLocation()))) {
            Files.deleteIfExists(file);
        }
        String log = System.getProperty("mutstore.log");
        if (log != null) { // warnings quote keys and queries
            Files.writeString(Path.of(log), "");
        }
    }

    private static List<Path> filesIn(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.collect(Collectors.toList());
        }
    }

    private static void await(String failure, Callable<Boolean> condition) throws Exception {
        long deadline = System.currentTimeMillis() + PATIENCE_MILLISECONDS;
        while (!condition.call()) {
            if (System.currentTimeMillis() > deadline) {
                throw new IOException(failure);
            }
            Thread.sleep(10);
        }
    }
}
