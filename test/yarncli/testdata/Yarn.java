import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Set;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptReport;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.ClusterCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Runs Hadoop's yarn commands, one for each line of input, in one JVM. Each one's output ends with a line "exit N".
 * The command "livy TAG" makes the calls with which Livy follows a session.
 */
public final class Yarn {
  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      int status = -1;
      try {
        status = run(line.split(" "));
      } catch (Exception e) {
        System.out.println(e.getClass().getName());
      }
      System.out.println("\nexit " + status);
    }
  }

  private static int run(String[] words) throws Exception {
    String[] rest = Arrays.copyOfRange(words, 1, words.length);
    return switch (words[0]) {
      case "node" -> run(new NodeCLI(), rest);
      case "queue" -> run(new QueueCLI(), rest);
      case "cluster" -> run(new ClusterCLI(), words);
      case "rmadmin" -> ToolRunner.run(new RMAdminCLI(), rest);
      case "livy" -> livy(words[1]);
      default -> run(new ApplicationCLI(), words);
    };
  }

  private static int run(YarnCLI cli, String[] words) throws Exception {
    cli.setSysOutPrintStream(System.out);
    cli.setSysErrPrintStream(System.out);
    try {
      return ToolRunner.run(cli, words);
    } finally {
      cli.stop();
    }
  }

  private static int livy(String tag) throws Exception {
    try (YarnClient yarn = YarnClient.createYarnClient()) {
      yarn.init(new YarnConfiguration());
      yarn.start();
      for (ApplicationReport listed : yarn.getApplications(Set.of("SPARK"))) {
        if (listed.getApplicationTags().contains(tag)) {
          ApplicationReport app = yarn.getApplicationReport(listed.getApplicationId());
          ApplicationAttemptReport attempt = yarn.getApplicationAttemptReport(app.getCurrentApplicationAttemptId());
          System.out.println(app.getApplicationId() + " " + app.getYarnApplicationState() + " " + app.getFinalApplicationStatus());
          System.out.println(app.getTrackingUrl());
          System.out.println(yarn.getContainerReport(attempt.getAMContainerId()).getLogUrl());
        }
      }
      return 0;
    }
  }
}
