import java.io.*;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.*;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.security.YarnAuthorizationProvider;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.resourcemanager.*;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.*;

/**
 * Writes what Hadoop makes of each argument to ARGUMENT.out, as lines of a name, a tab and a value.
 * A file is only parsed. On a directory a ResourceManager starts, and takes the submissions listed there.
 */
public class Oracle {
  private static final Set<String> USED = new HashSet<>();
  private static PrintWriter out;

  public static void main(String[] args) throws Exception {
    org.apache.log4j.LogManager.getLoggerRepository().setThreshold(org.apache.log4j.Level.OFF);
    DefaultMetricsSystem.setMiniClusterMode(true);
    for (String arg : args) {
      out = new PrintWriter(arg + ".out", "UTF-8");
      if (new File(arg).isFile()) {
        values(arg);
      } else {
        cluster(new File(arg));
      }
      out.close();
    }
    System.exit(0);
  }

  private static void put(String name, Object value) {
    out.println(name + "\t" + String.valueOf(value).replace("\n", "\\n"));
  }

  /** Returns a configuration that finds site and scheduler files in dir alone. */
  private static Configuration configuration(File dir) throws IOException {
    ClassLoader loader = new URLClassLoader(new URL[] {dir.toURI().toURL()}, Oracle.class.getClassLoader()) {
      @Override
      public URL getResource(String name) {
        return name.matches(".*-(site|scheduler|types).xml") ? findResource(name) : super.getResource(name);
      }
    };
    Thread.currentThread().setContextClassLoader(loader);
    return new YarnConfiguration();
  }

  private static void values(String file) throws IOException {
    Configuration own = new Configuration(false), withDefaults = configuration(new File(file));
    own.addResource(new org.apache.hadoop.fs.Path(file));
    withDefaults.addResource(new org.apache.hadoop.fs.Path(file));
    for (Map.Entry<String, String> entry : own) {
      put(entry.getKey(), withDefaults.get(entry.getKey()));
    }
  }

  private static void cluster(File dir) throws Exception {
    USED.clear();
    QueueMetrics.clearQueueMetrics();
    DefaultMetricsSystem.shutdown();
    YarnAuthorizationProvider.destroy();
    ResourceManager rm = new ResourceManager() {
      @Override
      protected void startWepApp() {}

      @Override
      protected RMNodeLabelsManager createNodeLabelManager() {
        return new RMNodeLabelsManager() {
          @Override
          protected void initNodeLabelStore(Configuration conf) {}

          @Override
          protected void initDispatcher(Configuration conf) {}

          @Override
          protected void startDispatcher() {}

          @Override
          protected void stopDispatcher() {}
        };
      }
    };
    try {
      rm.init(configuration(dir));
      rm.start();
    } catch (RuntimeException e) {
      put("verdict", "refused");
      Throwable cause = e;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      put("#reason", cause);
      return;
    }
    put("verdict", "accepted");
    addNodes(rm);
    int number = 0;
    for (String line : Files.readAllLines(new File(dir, "submissions").toPath())) {
      put("submission " + ++number + " " + line.replace('\t', ' '), submit(rm, line.split("\t", -1)));
    }
    if (rm.getResourceScheduler() instanceof CapacityScheduler capacity) {
      describe(capacity.getRootQueue());
    } else if (rm.getResourceScheduler() instanceof FairScheduler fair) {
      // A rejected submission leaves its queues behind for a while.
      for (int level = 0; level < 4; level++) {
        fair.getQueueManager().removeEmptyDynamicQueues();
      }
      hidden(FSParentQueue.class, "recomputeSteadyShares", fair.getQueueManager().getRootQueue());
      fair.getQueueManager().getQueues().forEach(queue -> describe(fair, queue));
    }
    rm.stop();
  }

  private static void addNodes(ResourceManager rm) throws Exception {
    RMNodeLabelsManager labels = rm.getRMContext().getNodeLabelManager();
    int count = YarnConfiguration.areNodeLabelsEnabled(rm.getConfig()) ? 2 : 1;
    if (count == 2) {
      labels.addToCluserNodeLabels(List.of(NodeLabel.newInstance("x")));
      labels.replaceLabelsOnNode(Map.of(NodeId.newInstance("127.0.0.2", 1), Set.of("x")));
    }
    for (int i = 1; i <= count; i++) {
      rm.getResourceTrackerService().registerNodeManager(RegisterNodeManagerRequest.newInstance(
          NodeId.newInstance("127.0.0." + i, 1), 2, Resource.newInstance(102400 / i, 50 / i), "3.4.2", List.of(), List.of()));
    }
    while (rm.getResourceScheduler().getNumClusterNodes() < count) {
      Thread.sleep(1);
    }
    rm.getResourceScheduler().getMaximumResourceCapability("root");
    Thread.sleep(20); // the scheduler counts a node just before it updates its queues
  }

  /** The fields are user, queue, name, priority and tag. */
  private static String submit(ResourceManager rm, String[] fields) throws Exception {
    ClientRMService service = rm.getClientRMService();
    ApplicationId id = service.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    ApplicationSubmissionContext context = ApplicationSubmissionContext.newInstance(id, fields[2], fields[1],
        fields[3].isEmpty() ? null : Priority.newInstance(Integer.parseInt(fields[3])),
        ContainerLaunchContext.newInstance(null, null, null, null, null, null), true, true, 1, null);
    context.setApplicationTags(fields[4].isEmpty() ? Set.of() : Set.of(fields[4]));
    try {
      UserGroupInformation.createRemoteUser(fields[0]).doAs((PrivilegedExceptionAction<Object>) () ->
          service.submitApplication(SubmitApplicationRequest.newInstance(context)));
    } catch (Exception e) {
      put("#" + id.getId(), e.getCause() == null ? e : e.getCause());
      return "refused";
    }
    RMApp app = rm.getRMContext().getRMApps().get(id);
    for (int i = 0; app.getState() != RMAppState.ACCEPTED && app.getState() != RMAppState.FAILED; i++) {
      if (i == 20000) {
        return "stuck";
      }
      Thread.sleep(1);
    }
    while (app.getState() == RMAppState.ACCEPTED && (app.getCurrentAppAttempt() == null
        || ((AbstractYarnScheduler<?, ?>) rm.getResourceScheduler()).getApplicationAttempt(app.getCurrentAppAttempt().getAppAttemptId()) == null)) {
      Thread.sleep(1);
    }
    if (app.getState() == RMAppState.FAILED) {
      put("#" + id.getId(), app.getDiagnostics());
      return "failed";
    }
    SchedulerApplication<?> placed = (SchedulerApplication<?>)
        ((AbstractYarnScheduler<?, ?>) rm.getResourceScheduler()).getSchedulerApplications().get(id);
    String path = placed.getQueue() instanceof CSQueue queue ? queue.getQueuePath() : placed.getQueue().getQueueName();
    USED.add(path);
    return path + " " + app.getApplicationPriority().getPriority();
  }

  private static String text(Resource r) {
    return (r.getMemorySize() > 1L << 40 ? "-" : r.getMemorySize()) + "," + (r.getVirtualCores() > 1 << 30 ? "-" : r.getVirtualCores());
  }

  private static void describe(CSQueue q) {
    if (q instanceof AutoCreatedLeafQueue && !USED.contains(q.getQueuePath())) {
      return; // left behind by a submission that was then rejected
    }
    String at = q.getQueuePath() + " ";
    for (String label : List.of("", "x")) {
      if (label.isEmpty() || q.getParent() != null) {
        put(at + "guarantee " + label, text(q.getEffectiveCapacity(label)));
      }
      if (label.isEmpty() || q.getConfiguredNodeLabels().contains(label)) {
        put(at + "maximum " + label, text(q.getEffectiveMaxCapacity(label)));
      }
    }
    put(at + "absolute", Math.round(q.getAbsoluteCapacity() * 1000) + " " + Math.round(q.getAbsoluteMaximumCapacity() * 1000));
    put(at + "labels", String.join(",", new TreeSet<>(q.getAccessibleNodeLabels())) + " " + Objects.toString(q.getDefaultNodeLabelExpression(), ""));
    put(at + "container", text(q.getMaximumAllocation()));
    put(at + "flags", (q.getState() != QueueState.RUNNING) + " " + q.getPreemptionDisabled() + " " + q.getPriority() + " " + q.getMaxParallelApps());
    if (q instanceof AbstractLeafQueue leaf) {
      put(at + "order", leaf.getOrderingPolicy().getConfigName());
      put(at + "users", Math.round(leaf.getUserLimit() * 100) + " " + Math.round(leaf.getUserLimitFactor() * 100));
      put(at + "applications", leaf.getMaxApplications() + " " + leaf.getMaxApplicationsPerUser());
      put(at + "masters", text(leaf.calculateAndGetAMResourceLimit()));
      put(at + "lifetimes", Math.max(leaf.getMaximumApplicationLifetime(), 0) + " " + Math.max(leaf.getDefaultApplicationLifetime(), 0));
    } else {
      put(at + "order", ((AbstractParentQueue) q).getQueueOrderingPolicy().getConfigName());
      q.getChildQueues().forEach(Oracle::describe);
    }
  }

  private static void describe(FairScheduler scheduler, FSQueue q) {
    String at = q.getName() + " ";
    put(at + "guarantee ", text(q.getSteadyFairShare()));
    put(at + "bounds", text(q.getMinShare()) + " " + text(q.getMaxShare()));
    put(at + "container", text(scheduler.getMaximumResourceCapability(q.getName())));
    put(at + "order", q.getPolicy().getName().toLowerCase());
    put(at + "flags", (q instanceof FSLeafQueue) + " " + !q.isPreemptable() + " " + Math.round(q.getWeight() * 100) + " " + q.getMaxRunningApps());
    put(at + "preemption", timeout(q, "getMinSharePreemptionTimeout") + " " + timeout(q, "getFairSharePreemptionTimeout"));
  }

  private static long timeout(FSQueue q, String getter) {
    long ms = (long) hidden(FSQueue.class, getter, q);
    return ms == Long.MAX_VALUE ? -1 : ms;
  }

  /** Calls a method that is not public. */
  private static Object hidden(Class<?> type, String name, Object target) {
    try {
      var method = type.getDeclaredMethod(name);
      method.setAccessible(true);
      return method.invoke(target);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
