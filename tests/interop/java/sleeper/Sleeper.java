import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * A YARN application that holds containers for ten minutes and does nothing, and its client. It uses only what Hadoop 2
 * and Hadoop 3 share, and its ApplicationMaster runs on the client's jars.
 *
 * <p>Commands: {@code submit NAME QUEUE TASKS}, {@code list} and {@code kill ID}.
 */
public final class Sleeper {
  private static final Resource SIZE = Resource.newInstance(1024, 1);
  private static final int LIFE_SECONDS = 600;

  private Sleeper() {}

  public static void main(String[] words) throws Exception {
    if (words[0].equals("master")) {
      master(Integer.parseInt(words[1]));
      System.exit(0);
    }
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(new YarnConfiguration());
      client.start();
      switch (words[0]) {
        case "submit" -> System.out.println(submit(client, words[1], words[2], words[3]));
        case "list" -> client.getApplications().forEach(Sleeper::print);
        case "kill" -> client.killApplication(find(client, words[1]));
        default -> throw new IllegalArgumentException(words[0]);
      }
    }
  }

  private static void print(ApplicationReport app) {
    System.out.println(
        app.getApplicationId() + " " + app.getName() + " " + app.getYarnApplicationState() + " "
            + app.getFinalApplicationStatus());
  }

  private static ApplicationId find(YarnClient client, String id) throws Exception {
    return client.getApplications().stream()
        .map(ApplicationReport::getApplicationId)
        .filter(each -> each.toString().equals(id))
        .findAny()
        .orElseThrow();
  }

  private static ApplicationId submit(YarnClient client, String name, String queue, String tasks) throws Exception {
    String command = System.getProperty("java.home") + "/bin/java -Xmx128m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        + " Sleeper master " + tasks + " 2><LOG_DIR>/stderr";
    ApplicationSubmissionContext app = client.createApplication().getApplicationSubmissionContext();
    app.setApplicationName(name);
    app.setApplicationType("SLEEPER");
    app.setApplicationTags(Set.of("idle"));
    app.setQueue(queue);
    app.setResource(SIZE);
    app.setAMContainerSpec(launch(command, Map.of("CLASSPATH", System.getProperty("java.class.path"))));
    return client.submitApplication(app);
  }

  private static ContainerLaunchContext launch(String command, Map<String, String> environment) {
    return ContainerLaunchContext.newInstance(Map.of(), environment, List.of(command), null, null, null);
  }

  private static void master(int tasks) throws Exception {
    AMRMClient<AMRMClient.ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    scheduler.init(new YarnConfiguration());
    scheduler.start();
    NMClient nodes = NMClient.createNMClient();
    nodes.init(new YarnConfiguration());
    nodes.start();

    scheduler.registerApplicationMaster("localhost", -1, "");
    AMRMClient.ContainerRequest task = new AMRMClient.ContainerRequest(SIZE, null, null, Priority.newInstance(1));
    for (int i = 0; i < tasks; i++) {
      scheduler.addContainerRequest(task);
    }
    int started = 0;
    for (int i = 0; i < 2 * LIFE_SECONDS; i++) {
      for (Container granted : scheduler.allocate(0.5f).getAllocatedContainers()) {
        nodes.startContainer(granted, launch("sleep " + LIFE_SECONDS, Map.of()));
        // Otherwise they are asked for again after a failover. A count sent sooner could cross a grant, and add one.
        if (++started == tasks) {
          for (int removed = 0; removed < tasks; removed++) {
            scheduler.removeContainerRequest(task);
          }
        }
      }
      Thread.sleep(500);
    }
  }
}
