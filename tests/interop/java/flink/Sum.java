import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Sums 1 to 1000. Its task makes "running", and its JobManager writes its process id. Until "go" exists, a batch waits
 * and a stream trickles.
 */
public final class Sum {
    public static void main(String[] arguments) throws Exception {
        String folder = arguments[0];
        Files.writeString(Path.of(folder, "manager"), Long.toString(ProcessHandle.current().pid()));
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
        boolean streams = arguments[1].equals("STREAMING");
        flink.setRuntimeMode(RuntimeExecutionMode.valueOf(arguments[1]));
        flink.fromSequence(1, 1000)
                .map(number -> {
                    Files.writeString(Path.of(folder, "running"), "");
                    for (int waits = 0; !Files.exists(Path.of(folder, "go")) && !(streams && waits == 10); waits++) {
                        Thread.sleep(100);
                    }
                    return number;
                })
                .keyBy(number -> 0)
                .reduce(Long::sum)
                .map(sum -> Files.writeString(Path.of(folder, "answer"), sum.toString()).toString())
                .print();
        flink.execute();
    }
}
