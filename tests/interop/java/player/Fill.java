import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler;
import org.apache.hadoop.yarn.util.Records;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/**
 * Fills an empty cluster through Hadoop's scheduler, and prints containers a second for each run. Only the heartbeats
 * are timed: no AM collects its containers, and so no token is made.
 *
 * <p>The first argument is a folder of configurations, each named by its number of leaves. The others are the runs, as
 * such numbers. Nodes are added under the configuration named 10, since each of them costs Capacity a walk of the tree.
 */
public final class Fill {
  private static final int NODES = 5000;
  private static final int CONTAINERS = 160_000;
  private static final int PARENTS = 10;
  private static final int APPS_PER_LEAF = 5;

  private Fill() {}

  public static void main(String[] arguments) throws Exception {
    Logger.getRootLogger().setLevel(Level.OFF);
    Path folder = Path.of(arguments[0]);
    for (int run = 1; run < arguments.length; run++) {
      Map<String, String> files = new HashMap<>();
      for (String name : List.of("yarn-site.xml", "capacity-scheduler.xml", "fair-scheduler.xml")) {
        files.put("conf/" + name, Files.readString(folder.resolve("10").resolve(name)));
        files.put("whole/" + name, Files.readString(folder.resolve(arguments[run]).resolve(name)));
      }
      try (Manager manager = new Manager(files, folder, run)) {
        System.out.println(fill(manager, run, Integer.parseInt(arguments[run])));
      }
    }
    System.exit(0);
  }

  private static double fill(Manager manager, long clusterTimestamp, int leaves) throws Exception {
    List<RMNode> nodes = new ArrayList<>();
    for (int number = 0; number < NODES; number++) {
      RMNode node = manager.newNode("node" + number, "/rack" + number / 40, Resource.newInstance(65_536, 32));
      nodes.add(node);
      manager.context.getRMNodes().put(node.getNodeID(), node);
      manager.events.send(new NodeAddedSchedulerEvent(node));
      manager.events.settle();
    }
    manager.refresh("whole");
    int apps = leaves * APPS_PER_LEAF;
    for (int number = 0; number < apps; number++) {
      int leaf = number % leaves;
      String queue = "root.p" + leaf % PARENTS + ".q" + leaf;
      start(manager, ApplicationId.newInstance(clusterTimestamp, number + 1), queue, CONTAINERS / apps);
    }
    if (manager.scheduler instanceof FairScheduler fair) {
      fair.update();
    }
    System.gc();

    long began = System.nanoTime();
    for (RMNode node : nodes) {
      manager.events.send(new NodeUpdateSchedulerEvent(node));
      manager.events.settle();
    }
    double seconds = (System.nanoTime() - began) / 1e9;
    int placed = manager.scheduler.getRootQueueMetrics().getAllocatedContainers();
    if (placed != CONTAINERS) {
      throw new IllegalStateException("only " + placed + " containers were placed");
    }
    return placed / seconds;
  }

  private static void start(Manager manager, ApplicationId id, String queue, int containers) throws Exception {
    ApplicationSubmissionContext submission = Records.newRecord(ApplicationSubmissionContext.class);
    submission.setApplicationId(id);
    submission.setQueue(queue);
    submission.setUnmanagedAM(true);
    submission.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    PrivilegedExceptionAction<?> submit =
        () -> manager.clients.submitApplication(SubmitApplicationRequest.newInstance(submission));
    UserGroupInformation.createRemoteUser("user" + id.getId()).doAs(submit);
    manager.events.settle();

    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(id, 1);
    manager.register(attempt);
    manager.events.settle();
    ResourceRequest ask =
        ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, Resource.newInstance(2048, 1), containers);
    AllocateRequest call = AllocateRequest.newInstance(0, 0, List.of(ask), List.of(), null);
    manager.masters.allocate(attempt, call, Records.newRecord(AllocateResponse.class));
  }
}
