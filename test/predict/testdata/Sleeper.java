import java.util.Collections;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Runs one stage of as many tasks as the first argument says, each asleep for the second argument's milliseconds. */
public final class Sleeper {
  public static void main(String[] args) {
    int tasks = Integer.parseInt(args[0]);
    long sleepMs = Long.parseLong(args[1]);
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      spark.parallelize(Collections.nCopies(tasks, sleepMs), tasks).foreach(ms -> Thread.sleep(ms));
    }
  }
}
