import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import scala.Tuple2;

/** The two kinds of application in the lending benchmark: "session", or "batch SOURCE PARTS LINES". */
public class Mix {
  private static volatile boolean ending;

  public static void main(String[] args) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      spark.sc().addSparkListener(new SparkListener() {
        @Override
        public void onExecutorRemoved(SparkListenerExecutorRemoved removed) {
          if (!ending) {
            System.out.println("mix: lost an executor: " + removed.reason().replace('\n', ' '));
          }
        }
      });
      if (args[0].equals("session")) {
        session(spark);
      } else {
        batch(spark, args[1], Integer.parseInt(args[2]), Long.parseLong(args[3]));
      }
      ending = true;
    }
  }

  /** Caches 200 MB, and queries it every 20 s until it is killed. */
  private static void session(JavaSparkContext spark) throws InterruptedException {
    JavaRDD<long[]> table = spark.parallelize(Collections.nCopies(2000, 12_500), 4).map(long[]::new).cache();
    while (true) {
      long rows = table.map(block -> block.length + java.util.Arrays.stream(block).sum()).reduce(Long::sum);
      check(rows, 25_000_000);
      System.out.println("mix: ready");
      Thread.sleep(20_000);
    }
  }

  /** Counts the lines of each customer in all the parts, with one shuffle. */
  private static void batch(JavaSparkContext spark, String source, int parts, long linesEach) {
    long lines = spark.parallelize(Collections.nCopies(parts, source), parts)
        .flatMapToPair(url -> count(url).iterator())
        .reduceByKey(Long::sum, 2)
        .values()
        .reduce(Long::sum);
    check(lines, parts * linesEach);
  }

  private static List<Tuple2<String, Long>> count(String url) throws Exception {
    Map<String, Long> counts = new HashMap<>();
    try (BufferedReader in = new BufferedReader(new InputStreamReader(URI.create(url).toURL().openStream()))) {
      in.lines().forEach(line -> counts.merge(line.substring(0, line.indexOf(',')), 1L, Long::sum));
    }
    List<Tuple2<String, Long>> pairs = new ArrayList<>();
    counts.forEach((customer, count) -> pairs.add(new Tuple2<>(customer, count)));
    return pairs;
  }

  private static void check(long got, long wanted) {
    if (got != wanted) {
      throw new IllegalStateException("counted " + got + " in place of " + wanted);
    }
  }
}
